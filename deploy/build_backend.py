"""What pip calls for `pip install git+URL`: it has ./dev build the wheel."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    print("Building torchctsd from source. This needs micromamba, mamba or conda, and minutes.")
    # pip's isolation would hide the conda environment's own packages from its interpreter.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with tempfile.TemporaryDirectory() as folder:
        command = ["./dev", "package", "--only-wheel", "--out", folder]
        if subprocess.call(command, env=environment) != 0:
            sys.exit("torchctsd was not built; see above, or install a ready-made wheel")
        (wheel,) = Path(folder).glob("*.whl")
        shutil.copy(wheel, wheel_directory)
    return wheel.name
