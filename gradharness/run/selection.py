"""Checking a request, and choosing its ops and backends, before any framework is imported."""

import math

from gradharness.backends import registry
from gradharness.errors import UsageError, choose
from gradharness.floats import FORMATS
from gradharness.run.request import Request
from gradharness.spec.catalogue import Catalogue
from gradharness.spec.fields import within
from gradharness.spec.model import Spec
from gradharness.spec.variants import check_params, problems
from gradharness.vocabulary import DEVICES, LEVELS, MODES

MAX_EXAMPLES = 1_000_000


def chosen_specs(request: Request) -> dict[str, Spec]:
    catalogue = Catalogue(request.spec_paths)
    specs = map(catalogue.get, request.ops or catalogue.names())
    return {spec.name: spec for spec in specs}


def own_params(request: Request, spec: Spec) -> dict[str, float]:
    return {name: value for name, value in request.params.items() if name in spec.params[0]}


def validate(request: Request) -> dict[str, Spec]:
    """The request's specs."""
    for what, names, choices in (
        ("backend", request.backends, registry.names()),
        ("dtype", request.dtypes, list(FORMATS)),
        ("mode", request.modes, MODES),
        ("device", request.devices, DEVICES),
        ("level", [request.level] if request.level is not None else [], LEVELS),
    ):
        for name in names:
            choose(what, name, choices)
    if not 0 <= request.examples <= MAX_EXAMPLES:
        raise UsageError(f"--examples must be from 0 to {MAX_EXAMPLES:,}")
    for flag, number in (("--rtol", request.rtol), ("--atol", request.atol)):
        if not 0 <= number < math.inf:
            raise UsageError(f"{flag} must be a finite number of at least 0, not {number}")
    if not request.timeout > 0:
        raise UsageError(f"--timeout must be a positive number of seconds, not {request.timeout}")
    if request.jobs is not None and request.jobs < 1:
        raise UsageError("--jobs must be at least 1")
    specs = chosen_specs(request)
    for name, value in request.params.items():
        takers = [spec for spec in specs.values() if name in spec.params[0]]
        nearest = takers or [spec for spec in specs.values() if spec.params[0]] or [*specs.values()]
        check_params(nearest[0], {name: value})
    if request.where is not None:
        for spec in specs.values():
            with within("--where"):
                problems(spec, own_params(request, spec))[0].scope.condition(request.where)
    return specs


def chosen_backends(request: Request) -> list[str]:
    for name in request.backends:
        if not registry.installed(name):
            raise UsageError(f"backend {name!r} is not installed: {registry.install_hint(name)}")
    names = list(dict.fromkeys(request.backends)) or [*filter(registry.installed, registry.names())]
    if not names:
        hints = ", or ".join(map(registry.install_hint, registry.names()))
        raise UsageError(f"no framework is installed: {hints}")
    return names
