"""The executor catches one fixed fault of each kind that sim has, and a few narrow ones."""

import pytest

from tests.bench import mutation
from tests.support.faults import FAULTS

# The variation's usual changes miss these.
NARROW = [
    "stale_scalar:native_layer_norm.default:eps",
    "stale_scalar:_batch_norm_with_update.default:eps",
    "unsorted_dims:logsumexp.default:dim",
]


@pytest.fixture(scope="module")
def verdicts():
    return mutation.hunt(FAULTS + NARROW)[0]


def test_every_kind_has_a_fault_here():
    assert [fault.split(":")[0] for fault in FAULTS] == list(mutation.sim().fault_kinds())
    assert all(mutation.sim().resolve(fault) == [fault] for fault in FAULTS)


@pytest.mark.parametrize("fault", FAULTS + NARROW)
def test_fault_fails_a_case(fault, verdicts):
    assert verdicts[fault].fate is mutation.Fate.CAUGHT, verdicts[fault].fate.value
