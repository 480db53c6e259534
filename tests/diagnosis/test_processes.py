"""Runs of two real processes, on gloo over loopback. Rank 1 meets a zero vector at step 2."""

import json
import sys

import psutil
import pytest

from tests.diagnosis.runs import blamed_by_the_command, source_of

pytestmark = pytest.mark.slow

TORCHRUN = f"-- {sys.executable} -m torch.distributed.run --standalone --nproc-per-node 2 train.py"

MODEL = """
    import os
    import torch.distributed as dist

    class Head(nn.Module):
        def __init__(self):
            super().__init__()
            self.up, self.down = nn.Linear(4, 8, bias=False), nn.Linear(8, 4, bias=False)
        def forward(self, x):
            return self.down(self.up(x).square().sqrt())  # guilty: sqrt

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.head = nn.Linear(4, 4, bias=False), Head()
        def forward(self, x):
            return self.head(self.body(x))

    def train(model, rank, loss_of=lambda y: y.square().mean()):
        open(f"{os.getpid()}.pid", "w").close()
        opt = torch.optim.SGD(model.parameters(), 0.01, foreach=False)
        for step in range(1000):
            x = torch.randn(3, 4)
            if (rank, step) == (1, 2):
                x[1] = 0
            opt.zero_grad()
            loss_of(model(x)).backward()
            opt.step()
"""
JOINED = """
    dist.init_process_group("gloo")
    from torch.distributed.device_mesh import init_device_mesh
    model, rank, mesh = Model(), dist.get_rank(), init_device_mesh("cpu", (2,))
"""
WAYS = {
    "ddp": "train(nn.parallel.DistributedDataParallel(model), rank)",
    "fully_shard": """
        from torch.distributed.fsdp import fully_shard
        fully_shard(model.head, mesh=mesh)
        train(fully_shard(model, mesh=mesh), rank)
    """,
    "fsdp": """
        from torch.distributed.fsdp import FullyShardedDataParallel
        train(FullyShardedDataParallel(model, device_id=torch.device("cpu")), rank)
    """,
    "dtensor": """
        from torch.distributed.tensor import parallel
        plan = {"up": parallel.ColwiseParallel(), "down": parallel.RowwiseParallel()}
        model.head.up.weight.data[6] = 0  # of the half that rank 1 holds
        parallel.parallelize_module(model.head, mesh, plan)
        train(model, None)
    """,
    "gathered": """
        from torch.distributed.nn.functional import all_gather
        model = nn.parallel.DistributedDataParallel(model)
        train(model, rank, lambda y: torch.cat(all_gather(y)).var())
    """,
}


def nobody_is_left(folder):
    numbers = [int(path.stem) for path in folder.path.glob("*.pid")]
    alive = [psutil.Process(x) for x in numbers if psutil.pid_exists(x)]
    return len(numbers) == 2 and all(x.status() == psutil.STATUS_ZOMBIE for x in alive)


@pytest.mark.parametrize("way", WAYS)
def test_under_torchrun(folder, way):
    found, printed = blamed_by_the_command(
        folder, source_of("torch", MODEL, JOINED, WAYS[way]), TORCHRUN
    )
    assert (found["rank"], found["module"]) == (1, "head")
    assert found["step"] == (0 if way == "dtensor" else 2)
    assert "steps in 2 processes" in printed.splitlines()[-1]
    assert nobody_is_left(folder)


SPAWNED = """
    def main(rank):
        store = "file://" + os.path.abspath("store")
        dist.init_process_group("gloo", store, rank=rank, world_size=2)
        model = nn.parallel.DistributedDataParallel(Model())
        {}
    if __name__ == "__main__":
        torch.multiprocessing.start_processes(main, nprocs=2, start_method={!r})
"""


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_under_multiprocessing(folder, method):
    source = source_of("torch", MODEL, SPAWNED.format("train(model, rank)", method))
    assert blamed_by_the_command(folder, source, "train.py")[0]["rank"] == 1
    assert nobody_is_left(folder)


def test_ranks_that_are_watched_one_by_one_all_learn_of_rank_1(folder):
    each = """import gradharness
        try:
            with gradharness.watch():
                train(model, rank)
        except gradharness.NonFiniteGradient as error:
            os.write(1, f"{error.diagnosis.rank} {error.diagnosis.culprit.op};".encode())"""
    folder.write("train.py", source_of("torch", MODEL, SPAWNED.format(each, "fork")))
    assert folder.run("python train.py").stdout == "1 sqrt;1 sqrt;"


def test_a_block_follows_the_processes_that_it_starts(folder):
    start = SPAWNED.format("train(model, rank)", "fork").replace(
        "torch.multi", "import gradharness\n        with gradharness.watch(): torch.multi"
    )
    folder.write("train.py", source_of("torch", MODEL, start))
    assert "NonFiniteGradient: rank 1, step 2: sqrt" in folder.run("python train.py", 1).stderr


def test_under_accelerate(folder):
    pytest.importorskip("accelerate")
    launch = """
        from accelerate import Accelerator
        accelerator = Accelerator(cpu=True)
        train(accelerator.prepare(Model()), accelerator.process_index)
    """
    found, _ = blamed_by_the_command(folder, source_of("torch", MODEL, launch), TORCHRUN)
    assert (found["rank"], found["step"]) == (1, 2)


def test_under_lightning(folder):
    pytest.importorskip("lightning")
    launch = """
        import lightning

        class Task(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.model = Model()
                open(f"{os.getpid()}.pid", "w").close()
            def training_step(self, batch, step):
                return self.model(batch * ((self.global_rank, step) != (1, 2))).square().mean()
            def configure_optimizers(self):
                return torch.optim.Adam(self.parameters())

        trainer = lightning.Trainer(accelerator="cpu", strategy="ddp", devices=2, barebones=True)
        trainer.fit(Task(), torch.utils.data.DataLoader(torch.randn(64, 4), 4))
    """
    found, _ = blamed_by_the_command(folder, source_of("torch", MODEL, launch), "train.py")
    assert (found["rank"], found["step"], found["module"]) == (1, 2, "model.head")
    assert nobody_is_left(folder)


def test_a_sound_sharded_run_prints_the_same(folder):
    model = MODEL.replace("range(1000)", "range(2)")
    end = "if rank: print(model.body.weight.to_local().tolist())\ndist.destroy_process_group()"
    folder.write("train.py", source_of("torch", model, JOINED, WAYS["fully_shard"], end))
    plain = folder.run("python" + TORCHRUN.removeprefix(f"-- {sys.executable}"))
    watched = folder.run(f"gradharness watch {TORCHRUN}")
    assert json.loads(watched.stdout) == json.loads(plain.stdout)
    assert watched.stderr.endswith("watched 4 steps in 2 processes, 0 not finite\n")
