"""Makes the wheel and the tarball from a build tree. Run it as `./dev package`."""

from __future__ import annotations

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ["TORCHCTS_BUILD_DIR"])
PREFIX = Path(os.environ["CONDA_PREFIX"]).resolve()
NAME = "torchctsd"
# By program, its function in deploy/wheel/torchctsd.
PROGRAMS = {"torchcts": "client", "torchctsd": "coordinator", "torchcts-worker": "worker"}
SHARED = ["contracts", "worker", "client_python", "source"]
OLDEST_GLIBC = (2, 28)


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def own_libraries(program: Path) -> dict[str, Path]:
    """By the name that it is loaded under, each library that does not come with glibc."""
    found = re.findall(r"(\S+) => (.+) \(0x", output("ldd", program))
    libraries = {name: Path(path).resolve() for name, path in found}
    return {name: path for name, path in libraries.items() if path.is_relative_to(PREFIX)}


def add_binary(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    output(os.environ["CXX"].removesuffix("g++") + "strip", source, "-o", target)
    target.chmod(0o755)
    # RPATH and not RUNPATH, so that a user's LD_LIBRARY_PATH cannot swap our libraries.
    output("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib", target)
    wanted = re.findall(rb"\0GLIBC_(\d+)\.(\d+)", target.read_bytes())
    if any((int(major), int(minor)) > OLDEST_GLIBC for major, minor in wanted):
        sys.exit(f"{source} needs a glibc newer than {OLDEST_GLIBC}")


def add_licences(libraries: set[Path], folder: Path) -> None:
    """Ours, and those of what we ship: the shared libraries, and those that are compiled in."""
    compiled_in = {"cli11", "nlohmann_json", "tomlplusplus", "libboost-headers"}
    folder.mkdir(parents=True)
    shutil.copy(ROOT / "LICENSE", folder)
    files = {str(library.relative_to(PREFIX)) for library in libraries}
    listed = []
    for path in sorted((PREFIX / "conda-meta").glob("*.json")):
        package = json.loads(path.read_text())
        if package["name"] in compiled_in or not files.isdisjoint(package["files"]):
            listed.append(f"{package['name']} {package['version']}: {package['license']}\n")
            texts = Path(package.get("extracted_package_dir", path)) / "info/licenses"
            if texts.is_dir():
                shutil.copytree(texts, folder / package["name"])
    (folder / "BUNDLED").write_text("".join(listed))


def lay_out(tree: Path) -> None:
    libraries: dict[str, Path] = {}
    for program in PROGRAMS:
        add_binary(BUILD / "bin" / program, tree / "bin" / program)
        libraries |= own_libraries(BUILD / "bin" / program)
    for name, path in libraries.items():
        add_binary(path, tree / "lib" / name)
    unwanted = shutil.ignore_patterns("__pycache__", "CMakeLists.txt", ".*")
    for name in SHARED:
        share = Path("share/torchcts", name)
        shutil.copytree(BUILD / share, tree / share, ignore=unwanted)
    add_licences(set(libraries.values()), tree / "share/torchcts/licences")


def make_wheel(tree: Path, version: str, scratch: Path, folder: Path) -> None:
    top = scratch / "wheel"
    shutil.copytree(ROOT / "deploy/wheel", top, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(tree, top / NAME, dirs_exist_ok=True, copy_function=os.link)
    tag = "py3-none-manylinux_{}_{}_{}".format(*OLDEST_GLIBC, platform.machine())
    scripts = "".join(f"{name} = {NAME}:{function}\n" for name, function in PROGRAMS.items())
    # PyTorch is no requirement, so that pip never replaces the one under test.
    files = {
        "METADATA": (
            f"Metadata-Version: 2.1\nName: {NAME}\nVersion: {version}\n"
            "Summary: A conformance service for PyTorch backends\nLicense: MIT\n"
            "Requires-Python: >=3.10\nRequires-Dist: numpy\n"
            f"Description-Content-Type: text/markdown\n\n{(ROOT / 'README.md').read_text()}"
        ),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: {NAME}\nRoot-Is-Purelib: false\nTag: {tag}\n",
        "entry_points.txt": f"[console_scripts]\n{scripts}",
    }
    info = top / f"{NAME}-{version}.dist-info"
    info.mkdir()
    for name, text in files.items():
        (info / name).write_text(text)
    output(sys.executable, "-m", "wheel", "pack", "--dest-dir", folder, top)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev package", description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "dist", help="default: dist/")
    parser.add_argument("--only-wheel", action="store_true")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    version = output(BUILD / "bin/torchcts", "--version").split()[-1]
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch, f"{NAME}-{version}")
        lay_out(tree)
        make_wheel(tree, version, Path(scratch), options.out)
        if not options.only_wheel:
            path = options.out / f"{tree.name}-linux-{platform.machine()}.tar.gz"
            with tarfile.open(path, "w:gz", compresslevel=6) as tarball:
                tarball.add(tree, tree.name)
    print(*sorted(options.out.glob(f"{NAME}-{version}-*")), sep="\n")


if __name__ == "__main__":
    main()
