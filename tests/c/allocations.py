"""Fails the core's allocations in turn, under every method. It needs the build of `make sanitize`."""

import ctypes
import gc
import os

import pytest

from tests.workloads import CALLS, example_models, outcome

allocator = ctypes.CDLL(None)
allocator.allocator_fail_at.argtypes = [ctypes.c_long]
MODELS = example_models(3)
# Of a call with more allocations than this, as many are failed, evenly spread.
MOST_FAILURES = int(os.environ.get("MOST_FAILURES", 10))


@pytest.mark.parametrize("name", CALLS)
def test_a_failed_allocation_is_a_memory_error_and_leaks_nothing(name):
    n_errors = 0
    for number, (kind, model) in enumerate(MODELS.items()):
        gc.collect()
        allocator.allocator_fail_at(-1)
        expected = outcome(CALLS[name], model, 1)
        n_calls = allocator.allocator_calls()
        step = 1 + n_calls // MOST_FAILURES
        for index in range(number % step, n_calls, step):
            allocator.allocator_fail_at(index)
            try:
                assert outcome(CALLS[name], model, 1 + index % 2) == expected, (kind, index)
            except MemoryError:
                n_errors += 1
            assert allocator.allocator_unfreed() == 0, (kind, index)
    allocator.allocator_fail_at(-1)
    assert n_errors > 0
