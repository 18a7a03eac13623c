import threading
from concurrent.futures import ThreadPoolExecutor
from operator import mul

import dask
import numpy as np
import pytest
import threadpoolctl

from sfdl_dask.runtime.tasks import (
    add,
    as_finished,
    compute,
    eagerly,
    persist,
    persist_soon,
    share,
    task,
    tree,
)
from sfdl_dask.runtime.threads import one_blas_thread


def blas_threads():
    return {
        pool["num_threads"]
        for pool in threadpoolctl.ThreadpoolController().select(user_api="blas").info()
    }


def test_a_persisted_node_runs_once():
    calls = []
    node = task("count", lambda: calls.append(1) or 6)
    persist([node])
    assert compute([task("times", mul, node, 7), node]) == [42, 6]
    assert calls == [1]


def test_nodes_persisted_soon_run_side_by_side_and_once():
    meeting = threading.Barrier(2, timeout=20)
    first, second = (task("meet", meeting.wait) for _ in range(2))
    with dask.config.set(num_workers=2):
        persist_soon([first])
        persist_soon([second])
        assert compute([task("sum", add, [first, second])]) == [1]
        assert sorted(compute([first]) + compute([second])) == [0, 1]


def test_nothing_is_put_off_where_work_is_timed():
    calls = []
    with eagerly():
        persist_soon([task("count", calls.append, 1)])
    assert calls == [1]


def test_a_tree_adds_fields_and_leaves_its_inputs_alone(client):
    parts = [share("part", (np.full(2, i), 1)) for i in range(20)]
    persist(parts)
    [(total, count), (first, _)] = compute([tree("add", add, parts), parts[0]])
    assert (total.tolist(), count, first.tolist()) == ([190, 190], 20, [0, 0])


@pytest.mark.parametrize("where", ["threads", "client"])
def test_each_value_is_handled_as_it_comes_and_an_error_is_raised(where, request):
    if where == "client":
        request.getfixturevalue(where)
    found = {}
    as_finished([task("times", mul, i, 2) for i in range(9)], found.__setitem__)
    assert found == {i: 2 * i for i in range(9)}
    with pytest.raises(ValueError, match="invalid literal"):
        as_finished([task("bad", int, "x")], found.__setitem__)


def test_graphs_inside_tasks_do_not_wait_for_workers(client):
    def nested(value):
        return compute([task("inner", mul, value, 2)])[0]

    assert compute(task("outer", nested, i) for i in range(4)) == [0, 2, 4, 6]


def test_tasks_use_one_blas_thread_and_give_the_others_back():
    compute([task("warm", blas_threads)])
    with threadpoolctl.threadpool_limits(2):
        before = blas_threads()
        assert compute([task("threads", blas_threads)]) == [{1}]
        assert blas_threads() == before


def test_the_limit_is_lifted_when_another_thread_leaves_last():
    with threadpoolctl.threadpool_limits(2), ThreadPoolExecutor(1) as other:
        before, first, last = blas_threads(), one_blas_thread(), one_blas_thread()
        first.__enter__()
        other.submit(last.__enter__).result()
        first.__exit__(None, None, None)
        assert other.submit(blas_threads).result() == {1}
        other.submit(last.__exit__, None, None, None).result()
        assert other.submit(blas_threads).result() == before
