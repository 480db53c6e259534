"""The runner that a job needs: of a backend's tables, of a function and its spec, or of an example."""

from gradharness.backends import registry
from gradharness.run.runner import Job, Runner
from gradharness.run.target import in_baseline, load


def runner_for(job: Job, backend: str | None) -> Runner:
    if job.function is None:
        return Runner(job, registry.load(str(backend)), None)
    chosen = next(iter(job.options.backends), None)
    if job.like:
        from gradharness.run.examples import runner_by_example  # no other job needs the recorders

        return runner_by_example(job, job.like, chosen)
    (op,) = job.options.ops
    loaded, user = load(job.function, op, chosen)
    return Runner(job, loaded, *in_baseline(job, loaded, user))
