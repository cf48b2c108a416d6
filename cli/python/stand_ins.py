"""The modules that a manifest expects to import, without the seconds that PyTorch takes."""

from __future__ import annotations

import sys
from collections import namedtuple
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType

Tol = namedtuple("Tol", ["rtol", "atol"])
TieredTol = namedtuple("TieredTol", ["golden", "usable"])

DTYPES = (
    "bool uint8 int8 int16 int32 int64 uint16 uint32 uint64 float16 bfloat16 float32 float64 "
    "complex32 complex64 complex128 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz"
)
ALIASES = {
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "chalf": "complex32",
    "cfloat": "complex64",
    "cdouble": "complex128",
}


def install_torchcts() -> None:
    """Provides torchcts.core.tolerances."""
    package, core, tolerances = (
        ModuleType(name) for name in ("torchcts", "torchcts.core", "torchcts.core.tolerances")
    )
    vars(package).update(__path__=[], core=core)
    vars(core).update(__path__=[], tolerances=tolerances)
    vars(tolerances).update(Tol=Tol, TieredTol=TieredTol)
    sys.modules.update({module.__name__: module for module in (package, core, tolerances)})


class TorchStandIn:
    """Imports a `torch` that knows only dtypes, and calls `give_up` when more is asked of it.

    The manifest must then start again with the real one, which would refuse our dtype objects.
    """

    def __init__(self, give_up: Callable[[], object]) -> None:
        self.give_up = give_up

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        sys.addaudithook(self.watch_native_code)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.startswith("torch."):
            self.give_up()
        if name != "torch":
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Asks for a plain module."""

    def exec_module(self, module: ModuleType) -> None:
        give_up = self.give_up

        class dtype:
            __module__ = "torch"

            def __init__(self, name: str) -> None:
                self._name = name

            def __repr__(self) -> str:
                return f"torch.{self._name}"

            def __reduce__(self) -> str:
                return self._name  # So that a copy is the same object, as with PyTorch's.

            def __getattr__(self, name: str) -> object:
                if name.startswith("__"):
                    raise AttributeError(name)
                return give_up()

        dtypes = {name: dtype(name) for name in DTYPES.split()}
        aliases = {alias: dtypes[name] for alias, name in ALIASES.items()}
        vars(module).update(dtypes, **aliases, dtype=dtype)
        vars(module).update(__getattr__=lambda _: give_up(), __dir__=give_up)

    def watch_native_code(self, event: str, arguments: tuple[object, ...]) -> None:
        """A backend's extension needs libtorch loaded, and a manifest may hide its failure."""
        if event not in ("import", "ctypes.dlopen") or "torch" not in sys.modules:
            return
        library = arguments[1 if event == "import" else 0]
        if not library or "lib-dynload" in str(library):
            return
        others = [finder for finder in sys.meta_path if finder is not self]
        if any(finder.find_spec("torch", None) for finder in others):
            self.give_up()
