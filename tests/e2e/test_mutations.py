"""The executor catches one fixed fault of each kind that sim has."""

import pytest

from tests.bench import mutation
from tests.support.faults import FAULTS


@pytest.fixture(scope="module")
def verdicts():
    return mutation.hunt(FAULTS)[0]


def test_every_kind_has_a_fault_here():
    assert [fault.split(":")[0] for fault in FAULTS] == list(mutation.sim().fault_kinds())
    assert all(mutation.sim().resolve(fault) == [fault] for fault in FAULTS)


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_fails_a_case(fault, verdicts):
    assert verdicts[fault].fate is mutation.Fate.CAUGHT, verdicts[fault].fate.value
