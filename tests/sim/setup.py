"""Builds sim's library against the PyTorch of the interpreter that runs this."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import torch
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


def torch_headers() -> Path:
    # A wheel keeps them in the package; conda keeps them in the environment's prefix.
    places = [Path(torch.__path__[0]), *Path(torch.__path__[0]).parents]
    for place in places:
        if (place / "include/ATen/core/Tensor.h").exists():
            return place / "include"
    raise SystemExit(f"PyTorch's C++ headers are not in or above {places[0]}")


class BuildLibrary(build_ext):
    """The library is plain C++, not a Python extension, so it takes none of Python's flags."""

    def get_ext_filename(self, fullname: str) -> str:
        return os.path.join(*fullname.split(".")) + ".so"

    def build_extension(self, ext: Extension) -> None:
        # As one file, since parsing ATen's headers is most of the cost of each.
        source = Path(self.build_temp, "sim.cc")
        source.parent.mkdir(parents=True, exist_ok=True)
        source.write_text("".join(f'#include "{name}"\n' for name in ext.sources))
        compiled = source.with_suffix(".o")
        library = Path(self.get_ext_fullpath(ext.name))
        library.parent.mkdir(parents=True, exist_ok=True)

        compiler = shlex.split(os.environ.get("CXX", "c++"))
        cache = ["ccache"] if shutil.which("ccache") and "ccache" not in compiler[0] else []
        flags = ["-std=c++20", "-O1", "-fPIC", "-DNDEBUG", "-I.", "-isystem", torch_headers()]
        flags.append(f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}")
        subprocess.check_call([*cache, *compiler, *flags, "-c", source, "-o", compiled])
        # No run path: whoever loads this has loaded libtorch already.
        links = ["-L", Path(torch.__path__[0], "lib"), "-ltorch_cpu", "-lc10"]
        subprocess.check_call([*compiler, "-shared", compiled, *links, "-o", library])


setup(
    ext_modules=[
        Extension("torchcts_sim.libtorchcts_sim", sorted(map(str, Path("csrc").glob("*.cc"))))
    ],
    cmdclass={"build_ext": BuildLibrary},
)
