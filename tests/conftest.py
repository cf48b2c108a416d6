import os
import signal
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.browser import Browser, Page, find_chromium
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


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    if not find_chromium():
        give_up = pytest.fail if os.environ.get("TORCHCTS_NEED_CHROMIUM") else pytest.skip
        give_up("there is no Chromium on PATH; on Debian, `apt-get install chromium`")
    with Browser() as browser:
        yield browser


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    """A tab, which must end with no script error and no breach of its content policy."""
    with Page(browser) as page:
        yield page
        assert page.complaints() == []
