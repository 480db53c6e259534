"""The runner that a job needs: of a backend's tables, or of a function and its spec or example."""

from gradharness.backends import registry
from gradharness.run.runner import Job, Runner
from gradharness.run.target import in_baseline, load


def runner_for(job: Job, backend: str | None) -> Runner:
    if job.function is None:
        return Runner(job, registry.load(str(backend)), None)
    chosen = next(iter(job.options.backends), None)
    if job.like:
        from gradharness.run.examples import ExampleCheck  # no other job needs the recorders

        return ExampleCheck(job, job.like, chosen).runner()
    (op,) = job.options.ops
    loaded, user = load(job.function, op, chosen)
    return Runner(job, loaded, *in_baseline(job, loaded, user))
