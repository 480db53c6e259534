"""A second function as the truth: it gets the first one's arrays, weights included."""

from dataclasses import replace

from gradharness.realsize.numbers import Arrays, cast, format_of, is_floating
from gradharness.realsize.subject import Cotangents, Draw, Leaf, Replay, Role, Step, Subject


class Reference:
    def __init__(self, own: Subject, theirs: Subject) -> None:
        self.subject = theirs
        self._names = _paired(own, theirs)  # ours, by theirs
        for leaf in theirs.leaves.values():
            leaf.moves = leaf.name in self._names and own.leaves[self._names[leaf.name]].moves
        self.unpaired = [x.name for x in own.moving if x.name not in self._names.values()]

    def theirs(self, arrays: Arrays) -> Arrays:
        """An array that only the second function has takes the dtype of the rest."""
        leaves, found = self.subject.leaves, {k: arrays[x] for k, x in self._names.items()}
        pairs = ((leaves[name].example, x) for name, x in found.items() if is_floating(x))
        dtypes = [format_of(new).name for old, new in pairs if old.dtype != new.dtype]
        for name in leaves.keys() - found.keys():
            example = leaves[name].example
            found[name] = cast(example, dtypes[0]) if dtypes and is_floating(example) else example
        return {name: found[name] for name in leaves}

    def ours(self, arrays: Arrays) -> Arrays:
        return {self._names[name]: x for name, x in arrays.items() if name in self._names}

    def _draw(self, draw: Draw) -> Draw:
        return replace(draw, arrays=self.theirs(draw.arrays))

    def accepts(self, draw: Draw) -> bool:
        return self.subject.accepts(self._draw(draw))

    def values(self, draw: Draw) -> Arrays:
        return self.subject.values(self._draw(draw))

    def replay(self, draw: Draw) -> Replay | None:
        replay = self.subject.replay(self._draw(draw))
        return replay and _RenamedReplay(replay, self)


class _RenamedReplay:
    def __init__(self, replay: Replay, reference: Reference) -> None:
        self._replay, self._reference = replay, reference
        self.flow, self.dtypes = replay.flow, replay.dtypes
        self.is_differentiable, self.may_leak = replay.is_differentiable, replay.may_leak

    def run(
        self, arrays: Arrays, cotangents: Cotangents | None, wide: bool = True, cuts: bool = True
    ) -> Step:
        step = self._replay.run(self._reference.theirs(arrays), cotangents, wide, cuts)
        return replace(step, gradients=self._reference.ours(step.gradients))


def _paired(own: Subject, theirs: Subject) -> dict[str, str]:
    """Arguments by their place. What the functions own by its name, or else by order and shape."""
    arguments = [x.name for x in own.leaves.values() if x.name in theirs.leaves]
    names = {name: name for name in arguments if _fits(own.leaves[name], theirs.leaves[name])}
    rest = [x for x in own.leaves.values() if x.name not in names and x.role is not Role.ARGUMENT]
    for is_same in (_has_same_numbers, _has_same_last_name, lambda x, y: x.role is Role.WEIGHT):
        for leaf in theirs.leaves.values():
            others = (x for x in rest if x.name not in names.values() and _fits(x, leaf))
            is_open = leaf.name not in names and leaf.role is not Role.ARGUMENT
            if is_open and (same := next((x for x in others if is_same(x, leaf)), None)):
                names[leaf.name] = same.name
    return names


def _fits(first: Leaf, second: Leaf) -> bool:
    return (first.example.shape, is_floating(first.example)) == (
        second.example.shape,
        is_floating(second.example),
    )


def _has_same_numbers(first: Leaf, second: Leaf) -> bool:
    return bool((first.example == second.example).all())


def _has_same_last_name(first: Leaf, second: Leaf) -> bool:
    return first.name.rpartition(".")[2] == second.name.rpartition(".")[2]


def other_results(own: Arrays, theirs: Arrays) -> str | None:
    """In words, if their shapes differ by more than axes of size 1."""
    shapes = [[x.shape for x in arrays.values()] for arrays in (own, theirs)]
    ours, others = ([[size for size in x if size != 1] for x in each] for each in shapes)
    if ours == others:
        return None
    return f"wrong shape: its results have the shapes {shapes[0]}, and its spec's {shapes[1]}"
