"""The small expressions around a guilty op that one safe op might replace."""

from collections.abc import Iterator
from dataclasses import dataclass

from gradharness.record.model import Op, Record, Value, is_inexact, leading_to

_MOST_ROOTS = 10
_MOST_OPS = 20
_MOST_TRIED = 150  # for one root
_WIDEST = 4


@dataclass(frozen=True, eq=False)
class Region:
    ops: tuple[Op, ...]  # in order; the last is the root
    cuts: tuple[Value, ...]  # its arguments; all else that it reads is a literal

    @property
    def root(self) -> Op:
        return self.ops[-1]

    @property
    def result(self) -> Value:
        return self.root.outputs[0]


def regions_around(record: Record, guilty: Op) -> Iterator[Region]:
    """The nearest roots first, and for each the largest regions first."""
    position = {op: k for k, op in enumerate(record.ops)}
    roots = [guilty]
    for op in roots:
        later = [x for value in op.outputs for x in record.consumers[value] if x not in roots]
        roots += dict.fromkeys(later[: _MOST_ROOTS - len(roots)])
    for root in roots:
        if len(root.outputs) == 1 and _ends_an_expression(record, root):
            between = leading_to(sorted(roots, key=position.__getitem__), root.outputs)
            for ops in sorted(_grown(record, frozenset(between)), key=len, reverse=True):
                own = tuple(sorted(ops, key=position.__getitem__))
                cuts = _cuts(own)
                if 0 < len(cuts) <= 2 and all(_is_argument(record, cut, own) for cut in cuts):
                    yield Region(own, cuts)


def _cuts(ops: tuple[Op, ...] | frozenset[Op]) -> tuple[Value, ...]:
    made = {value for op in ops for value in op.outputs}
    read = (value for op in ops for value in op.inputs)
    return tuple(dict.fromkeys(x for x in read if x not in made and not x.is_literal))


def _grown(record: Record, least: frozenset[Op]) -> list[frozenset[Op]]:
    found = [least]
    for ops in found:
        makers = (record.producers.get(cut) for cut in _cuts(ops))
        for larger in (ops | {op} for op in makers if op):
            is_small = len(larger) <= _MOST_OPS and len(_cuts(larger)) <= _WIDEST
            if is_small and len(found) < _MOST_TRIED and larger not in found:
                found.append(larger)
    return found


def _share_a_call(a: Op, b: Op) -> bool:
    """As the primitives of `jax.nn.softmax` do, between which no code can be put."""
    return a.site.span is not None and a.site == b.site and a.call == b.call != ""


def _ends_an_expression(record: Record, op: Op) -> bool:
    return not any(_share_a_call(op, later) for later in record.consumers[op.outputs[0]])


def _is_argument(record: Record, cut: Value, ops: tuple[Op, ...]) -> bool:
    maker = record.producers.get(cut)
    is_inside = maker and any(_share_a_call(maker, op) for op in ops if cut in op.inputs)
    return (
        is_inexact(record.numbers[cut]) and record.numbers[cut].dtype.kind != "c" and not is_inside
    )


def repeats(region: Region, of: Record, within: Record) -> Iterator[Region]:
    """Each time that the same expression ran, as in a loop, or in another call of the function."""
    position = {op: k for k, op in enumerate(within.ops)}
    for root in within.ops:
        ops: dict[Op, Op] = {}
        cuts: dict[Value, Value] = {}

        def corresponds(
            own: Op, other: Op | None, ops: dict[Op, Op], cuts: dict[Value, Value]
        ) -> bool:
            if other is None or _signature(own) != _signature(other):
                return False
            ops[own] = other
            return all(
                cuts.setdefault(a, b) is b
                if a in region.cuts
                else a.is_literal
                or corresponds(of.producers[a], within.producers.get(b), ops, cuts)
                for a, b in zip(own.inputs, other.inputs, strict=True)
            )

        if corresponds(region.root, root, ops, cuts):
            own = tuple(sorted(set(ops.values()), key=position.__getitem__))
            yield Region(own, tuple(cuts[cut] for cut in region.cuts))


def _signature(op: Op) -> tuple[object, ...]:
    return op.name, op.site[:3], op.formula and op.formula.name, len(op.inputs)
