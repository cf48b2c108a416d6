import subprocess
import sys

import pytest

from tests.support.project import ROOT


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    """The wheel and the tarball."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.check_call([sys.executable, ROOT / "deploy/package.py", "--out", folder])
    (wheel,), (tarball,) = folder.glob("*.whl"), folder.glob("*.tar.gz")
    return wheel, tarball
