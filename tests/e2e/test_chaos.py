"""A few rounds of `./dev bench chaos`, with every kind of mishap among them."""

import random

from tests.support.chaos import Chaos, chaos_in


def test_every_run_ends_as_an_undisturbed_one(lab):
    mishaps = random.Random(1).sample(Chaos.MISHAPS, len(Chaos.MISHAPS))
    with chaos_in(lab) as chaos:
        for first in range(0, len(mishaps), 2):
            chaos.check(f"ci-{first}", mishaps[first : first + 2])
