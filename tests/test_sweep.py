"""The sweep's cases. Nothing is timed."""

import numpy as np

from scripts import sweep


def draw(seed, count=12):
    return [sweep.Draw(np, 2000, seed, number).case() for number in range(count)]


def test_a_seed_names_its_cases():
    first, again, other = ([case.details for case in draw(seed)] for seed in (1, 1, 2))
    assert first == again != other


def test_each_case_can_be_called_and_has_a_peer():
    for case in draw(1):
        for call in sweep.our_calls(case).values():
            call()
        assert sweep.peer_calls(case, "cpu")
