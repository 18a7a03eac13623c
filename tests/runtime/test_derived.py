import weakref

import numpy as np

from sfdl_dask.runtime.derived import derived
from sfdl_dask.runtime.tasks import compute, inline, task


def test_a_result_is_made_once_and_freed_with_any_of_its_sources():
    one, two, like_two = np.ones(3), np.full(3, 2.0), np.full(3, 2.0)
    total = derived(np.add, one, two)
    assert total.tolist() == [3, 3, 3]
    assert derived(np.add, one, two) is total
    assert derived(np.add, one, like_two) is not total
    assert derived(np.subtract, one, two).tolist() == [-1, -1, -1]
    kept = weakref.ref(total)
    del total, two
    assert kept() is None


def test_an_array_at_a_freed_one_s_address_gets_its_own_result():
    assert [derived(np.negative, np.full(1, i)).item() for i in range(50)] == list(
        range(0, -50, -1)
    )


def test_tasks_share_one_aligned_copy():
    odd = np.frombuffer(bytes(41), np.float32, offset=1)
    with inline():
        first, second = compute([task("same", lambda array: array, odd) for _ in range(2)])
    assert first is second
    assert first.flags.aligned and not odd.flags.aligned
