from pathlib import Path

import pytest

from tests.support.project import Project


@pytest.fixture
def project(tmp_path: Path) -> Project:
    """A folder to run `torchcts` in: on cpu, or on sim after `use_sim()`."""
    return Project(tmp_path)
