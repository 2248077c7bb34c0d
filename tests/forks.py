"""Runs a check in a forked child."""

import multiprocessing
import warnings

import pytest


def assert_passes_before_and_after_a_fork(check):
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("needs fork")
    check()
    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*multi-threaded")
        child.start()
    child.join(60)
    assert child.exitcode == 0
