"""A run that is split, among shards or over a cluster, equals one whole run."""

import itertools
import threading
import time

import psutil
import pytest

from gradharness.results.model import CellKey
from gradharness.run.selection import shard_of

pytestmark = pytest.mark.xdist_group("spread")

CELLS = (
    *("run", "--backend=torch", "--op=abs", "--op=sinc", "--op=sqrt", "--dtype=float32"),
    *("--mode=value", "--mode=reverse", "--examples=8"),
)


@pytest.fixture(scope="module")
def whole(command, cells_in, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    assert command(*CELLS, "--out", out).returncode == 1  # sinc cancels
    return out


@pytest.mark.parametrize("count", [1, 2, 3, 4, 7, 50])
def test_every_cell_falls_to_one_shard_in_whatever_order_they_come(count):
    names = itertools.product("abc", "xy", ["native"], ["cpu"], "1234", ["value"], [False])
    keys = [CellKey(*name) for name in names]
    shards = [shard_of(keys, index, count) for index in range(1, count + 1)]
    assert sorted(key for shard in shards for key in shard) == keys
    assert max(map(len, shards)) - min(map(len, shards)) <= 2
    assert shard_of(keys[::-1], 1, count) == shards[0]


@pytest.mark.slow
def test_merged_shards_equal_one_whole_run(command, cells_in, whole, tmp_path):
    statuses = [
        command(*CELLS, "--shard", f"{i}/2", "--out", tmp_path / str(i)).returncode for i in (1, 2)
    ]
    assert set(statuses) <= {0, 1} and 1 in statuses
    assert cells_in(tmp_path / "1") and cells_in(tmp_path / "2")
    assert cells_in(tmp_path / "1", tmp_path / "2") == cells_in(whole)
    compared = command("diff", whole, tmp_path)
    assert compared.returncode == 0 and "only in" not in compared.stdout


def test_a_shard_with_nothing_to_do_passes(command, tmp_path):
    done = command(*CELLS, "--shard=500/500", "--out", tmp_path)
    assert done.returncode == 0 and "no cell" in done.stdout


@pytest.mark.parametrize("shard", ["0/2", "3/2", "2", "1/0", "a/b", "1/2/3"])
def test_a_wrong_shard_is_refused(command, shard):
    done = command("run", "--shard", shard)
    assert done.returncode == 2 and "such as 2/4" in done.stderr


@pytest.mark.slow
def test_a_dask_worker_lost_midway_loses_no_cell(command, cells_in, whole, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    killed, finished = [], threading.Event()

    def kill_the_worker_that_judges(worker):
        """Its first task makes the plan, and its second runs cells."""
        tasks = set()
        while len(tasks) < 2 and not finished.is_set():
            tasks |= {
                task.key for task in [*cluster.scheduler.tasks.values()] if task.processing_on
            }
            time.sleep(0.001)
        if not finished.is_set():
            worker.kill()
            killed.append(worker)

    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        (nanny,) = cluster.workers.values()
        worker = psutil.Process(nanny.pid)
        (killer := threading.Thread(target=kill_the_worker_that_judges, args=[worker])).start()
        done = command(*CELLS, "--scheduler", cluster.scheduler_address, "--out", tmp_path / "out")
        finished.set()
        killer.join()
    assert killed and done.returncode == 1, done.stderr
    assert cells_in(tmp_path / "out") == cells_in(whole)
