"""Runs a manifest.py and prints its `manifest` as JSON.

usage: evaluate_manifest.py PATH (stand-in | real-torch)

The first line of output is "ok", before the JSON; "error", before a message; or "real-torch", if
the stand-in for torch will not do. What the manifest itself prints goes to stderr.
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import sys
from collections.abc import Mapping
from types import ModuleType

import stand_ins

# Both are far beyond any manifest, and keep a cycle or a runaway from hanging us.
MAX_DEPTH = 16
MAX_VALUES = 200_000


class ManifestError(Exception):
    """Its text is for the user."""


class Key(str):
    """Equal only to itself, so that keys that read alike in JSON all reach the checker."""

    __eq__ = object.__eq__
    __hash__ = object.__hash__


def is_dtype(value: object) -> bool:
    return (type(value).__module__, type(value).__name__) == ("torch", "dtype")


def valid_text(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def key_text(key: object) -> str:
    if isinstance(key, tuple) and len(key) == 2:
        return ":".join(map(key_text, key))
    return valid_text(key if isinstance(key, str) else repr(key))


def opaque(description: str) -> dict[str, str]:
    """Stands for a value that JSON lacks. The checker reports it under its key."""
    return {"$opaque": valid_text(description)}


class Converter:
    def __init__(self) -> None:
        self.values = 0

    def convert(self, value: object, parents: tuple[int, ...] = ()) -> object:
        self.values += 1
        if self.values > MAX_VALUES:
            raise ManifestError(f"`manifest` holds more than {MAX_VALUES} values")
        if isinstance(value, float) and not math.isfinite(value):
            return opaque(str(value))
        if isinstance(value, int) and value.bit_length() > 64:
            return opaque("an integer of more than 64 bits")
        if value is None or isinstance(value, bool | int | float):
            return value
        if isinstance(value, str | os.PathLike):
            return valid_text(os.fsdecode(value))
        if id(value) in parents or len(parents) == MAX_DEPTH:
            return opaque("a value that holds itself, or is nested too deeply")
        parents = (*parents, id(value))
        if isinstance(value, stand_ins.Tol | stand_ins.TieredTol):
            value = value._asdict()
        if isinstance(value, Mapping):
            return {Key(key_text(key)): self.convert(item, parents) for key, item in value.items()}
        if isinstance(value, set | frozenset):
            value = sorted(value, key=repr)
        if isinstance(value, list | tuple):
            return [self.convert(item, parents) for item in value]
        if is_dtype(value):
            return opaque(repr(value))
        kind = type(value)
        module = "" if kind.__module__ == "builtins" else f"{kind.__module__}."
        return opaque(f"a Python {module}{kind.__name__}")


def evaluate(path: str) -> str:
    module = ModuleType("manifest")
    module.__file__ = os.path.abspath(path)
    sys.modules["manifest"] = module
    sys.path[0] = os.path.dirname(module.__file__)
    sys.argv = [path]
    with open(path, "rb") as file:
        code = compile(file.read(), module.__file__, "exec", dont_inherit=True)
    exec(code, vars(module))
    if "manifest" not in vars(module):
        raise ManifestError("it does not define `manifest`, which must be a dict")
    return json.dumps(Converter().convert(module.manifest), ensure_ascii=False)


def hint(error: BaseException) -> str:
    import difflib

    if isinstance(error, ModuleNotFoundError):
        return f"; {sys.executable} ran it, and --python or TORCHCTS_PYTHON names another"
    if isinstance(error, AttributeError) and error.name and isinstance(error.obj, ModuleType):
        for name in difflib.get_close_matches(error.name, list(vars(error.obj)), n=1):
            return f"; did you mean {error.obj.__name__}.{name}?"
    return ""


def explain(error: BaseException, path: str) -> str:
    import linecache
    import traceback

    if isinstance(error, ManifestError):
        return f"{path}: {error}"
    file = os.path.abspath(path)
    frames = traceback.extract_tb(error.__traceback__)
    line = next((frame.lineno for frame in reversed(frames) if frame.filename == file), None)
    what = f"{type(error).__name__}: {error}{hint(error)}"
    if isinstance(error, SyntaxError) and error.filename == file:
        line, what = error.lineno, f"{type(error).__name__}: {error.msg}"
    elif isinstance(error, SystemExit):
        what = f"it called sys.exit({error.code!r}); a manifest must run to its end"
    if not line:
        return f"{path}: {what}"
    source = linecache.getline(file, line).strip()
    return f"{path}:{line}: {what}\n    {source[:200]}".rstrip()


def main() -> None:
    path, mode = sys.argv[1:]
    answer = os.dup(1)
    os.dup2(2, 1)
    sys.stdout = sys.stderr

    def finish(kind: str, text: str = "") -> None:
        with contextlib.suppress(Exception):
            sys.stderr.flush()
        with open(answer, "wb") as file:
            file.write(f"{kind}\n{valid_text(text)}".encode())
        # Neither a manifest's `except` nor a thread that it started may hold us up.
        os._exit(0)

    stand_ins.install_torchcts()
    if mode == "stand-in":
        stand_ins.TorchStandIn(give_up=lambda: finish("real-torch")).install()
    try:
        finish("ok", evaluate(path))
    except BaseException as error:
        finish("error", explain(error, path))


if __name__ == "__main__":
    main()
