import signal
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.lab import Lab, new_lab
from tests.support.project import Project


def pytest_configure() -> None:
    # A shell's background job ignores SIGINT, and so would every program that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def project(tmp_path: Path) -> Project:
    """A folder to run `torchcts` in: on cpu, or on sim after `use_sim()`."""
    return Project(tmp_path)


@pytest.fixture
def lab(project: Project) -> Iterator[Lab]:
    """Starts coordinators and workers for `project`, and ends them."""
    with new_lab(project) as lab:
        yield lab
