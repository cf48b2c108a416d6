"""A pytest plugin for TorchCTS's runs, which keeps its files in the folder COMPARISONS_DIR.

`counts` has a line for each test that ran: its calls of TorchCTS's comparer, or 1 for a test that
judges by other means. A crash ends the whole run, so the next one leaves out the tests in `begun`.
`collected` gets the number of a run's tests when they are about to start.
"""

import functools
import os
from pathlib import Path

import pytest
from torchcts.core import comparer

FOLDER = Path(os.environ["COMPARISONS_DIR"])
calls = 0


def counted(function):
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        global calls
        calls += 1
        return function(*arguments, **keywords)

    return wrapper


for name in dir(comparer):
    if name.startswith("compare_"):
        setattr(comparer, name, counted(getattr(comparer, name)))


def add_line(name, line):
    with (FOLDER / name).open("a") as file:
        print(line, file=file)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items):
    yield
    begun = set((FOLDER / "begun").read_text().splitlines())
    items[:] = [item for item in items if item.nodeid not in begun]
    (FOLDER / "collected").write_text(f"{len(items)}\n")


def pytest_runtest_logstart(nodeid):
    add_line("begun", nodeid)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call():
    before = calls
    yield
    add_line("counts", max(calls - before, 1))
