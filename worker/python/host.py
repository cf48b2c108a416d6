"""Hosts the executor in a Python process, for backends that are Python packages."""

from __future__ import annotations

import argparse
import ctypes
import gc
import importlib
import io
import os
import site
import sys
import traceback
from pathlib import Path
from typing import Any

IMPORT_FAILED = 3
FORK_FLAG = "--fork"
AUTOLOAD = "TORCH_DEVICE_BACKEND_AUTOLOAD"
OWN_FOLDER = str(Path(__file__).absolute().parent)


def describe_device(torch: Any, name: str) -> list[str]:
    """Executor flags for what only a device's Python module can tell."""
    kind, _, index = name.partition(":")
    if kind == "auto":
        kind = getattr(torch.accelerator.current_accelerator(), "type", "cpu")
    module = getattr(torch, kind, None)
    if kind == "cpu" or not hasattr(module, "get_device_properties"):
        return []
    try:
        properties = torch.get_device_module(kind).get_device_properties(int(index or 0))
        memory = str(properties.total_memory / 2**30)
        return ["--hardware-name", str(properties.name), "--device-memory-gb", memory]
    except Exception:
        return []  # The executor reports a device that does not work.


def find_stand_in(wheel: Path, backend: str) -> str | None:
    """A loaded module of the worker's own copy, which would be tested in the wheel's place."""
    from importlib import metadata  # Slow to import, and only a lab needs it.

    installed = {
        str(file.locate())
        for sent in metadata.distributions(path=[str(wheel)])
        for copy in metadata.distributions(name=sent.name)
        for file in copy.files or []
    }
    for name, module in list(sys.modules.items()):
        source = getattr(module, "__dict__", {}).get("__file__") or "nowhere"
        if (name == backend or source in installed) and not Path(source).is_relative_to(wheel):
            return f"{name}, which came from {source}"
    return None


def serve_scenario(address: int) -> None:
    """The executor calls this by name, for a case that exists only in Python."""
    if "torchcts_scenarios" not in sys.modules:
        sys.path.insert(0, OWN_FOLDER)
        importlib.import_module("torchcts_scenarios")
        del sys.path[0]
    importlib.import_module("torchcts_scenarios.bridge").serve(address)


def fork_executors(library: str) -> None:
    """Returns in each fork. No backend may be loaded before, since that can touch its device."""
    asked = os.environ.get(AUTOLOAD)
    os.environ[AUTOLOAD] = "0"
    torch = importlib.import_module("torch")
    del os.environ[AUTOLOAD]
    if asked is not None:
        os.environ[AUTOLOAD] = asked
    fork = ctypes.PyDLL(library).torchcts_executor_fork
    gc.freeze()  # Or each fork's collector would copy every page of PyTorch's objects.
    ctypes.pythonapi.PyOS_BeforeFork()
    fork()
    ctypes.pythonapi.PyOS_AfterFork_Child()
    importlib.invalidate_caches()
    if torch._is_device_backend_autoload_enabled():
        torch._import_device_backends()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", required=True, help="libtorchcts_executor.so")
    parser.add_argument("--backend-import", help="a module that registers the device")
    parser.add_argument("--site", type=Path, help="the folder of a wheel that holds that module")
    parser.add_argument("arguments", nargs="*", help="the executor's own, after --")
    options = parser.parse_args()

    # What a backend printed must be out before a crash.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(line_buffering=True)
    # A backend is looked for as `python -c` would, and not among our own modules.
    sys.path[0] = str(options.site or os.getcwd())
    if options.site:
        site.addsitedir(sys.path[0])
    for module in filter(None, ("torch", options.backend_import)):
        try:
            if options.arguments[-1:] == [FORK_FLAG]:
                options.arguments.pop()
                fork_executors(options.library)
            importlib.import_module(module)
        except BaseException as error:
            traceback.print_exception(error)
            print(f"{sys.executable} could not import {module}", file=sys.stderr)
            return IMPORT_FAILED

    if options.site and (stand_in := find_stand_in(options.site, options.backend_import)):
        print(f"the wheel does not hold {stand_in}", file=sys.stderr)
        return IMPORT_FAILED

    torch = sys.modules["torch"]
    arguments = [*options.arguments, "--pytorch-version", torch.__version__]
    arguments += ["--python-version", ".".join(map(str, sys.version_info[:3]))]
    arguments += ["--backend-import", options.backend_import or ""]
    if "--device" in arguments:
        arguments += describe_device(torch, arguments[arguments.index("--device") + 1])
    try:
        # CDLL lets go of the GIL during a call, so kernels written in Python can take it.
        library = ctypes.CDLL(options.library)
    except OSError as error:
        print(f"the executor does not fit PyTorch {torch.__version__}: {error}", file=sys.stderr)
        print("`torchcts doctor` says how to have it built again", file=sys.stderr)
        return IMPORT_FAILED
    argv = [os.fsencode(word) for word in ("torchcts-executor", *arguments)]
    return int(library.torchcts_executor_main(len(argv), (ctypes.c_char_p * len(argv))(*argv)))


if __name__ == "__main__":
    status = main()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)  # A backend's teardown is slow, and is not under test.
