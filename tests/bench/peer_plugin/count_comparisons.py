"""A pytest plugin for TorchCTS's runs. It adds a line to COMPARISONS_FILE for each test that ran.

The line has the test's calls of TorchCTS's comparer, or 1 for a test that judges by other means.
"""

import functools
import os

import pytest
from torchcts.core import comparer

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


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call():
    before = calls
    yield
    with open(os.environ["COMPARISONS_FILE"], "a") as file:
        print(max(calls - before, 1), file=file)
