"""False alarms on the correct code that the thresholds for whole arrays were set on."""

import sys
from collections.abc import Iterator

from benchmarks import layers
from benchmarks.measuring import Row
from benchmarks.verdicts import checked, names
from gradharness.floats import FORMATS


def measure() -> Iterator[Row]:
    for library, table in (("torch.nn", layers.of_torch()), ("flax", layers.of_flax())):
        every = [checked(f"{k} {x}", make(x)) for k, make in table.items() for x in FORMATS]
        judged = [each for each in every if "raises at its example" not in each.refusal]
        failed = [each for each in judged if each.failure or each.refusal]
        for each in failed:
            print(each.failure or each.refusal, file=sys.stderr)
        yield Row(
            f"{library}: {len(table)} layers and losses, in each dtype that they take",
            f"{len(judged) - len(failed)} of {len(judged)} pass{names(failed)}",
        )
