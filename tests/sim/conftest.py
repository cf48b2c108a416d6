"""Loads the sim of the build folder into the test process."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = Path(os.environ.get("TORCHCTS_BUILD_DIR", ROOT / "build"), "sim")
sys.path.insert(0, str(PACKAGES))


@pytest.fixture(autouse=True)
def no_faults_afterwards() -> Iterator[None]:
    yield
    sys.modules["torchcts_sim"].set_faults()


@pytest.fixture
def sim_environment() -> dict[str, str]:
    """For a child interpreter that imports sim."""
    return {**os.environ, "PYTHONPATH": str(PACKAGES)}
