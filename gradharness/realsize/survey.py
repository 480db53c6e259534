"""All the recipes of one dtype, and the first sighting of each flaw."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

from gradharness.backends.base import NotRun
from gradharness.blame.culprit import quietly
from gradharness.errors import UsageError, describe, within
from gradharness.floats import FORMATS
from gradharness.judge.rule import Tolerance
from gradharness.options import Options
from gradharness.realsize import precondition
from gradharness.realsize.comparing import Standard
from gradharness.realsize.drawing import Drawer
from gradharness.realsize.error_maps import map_by_differences
from gradharness.realsize.examining import Examiner
from gradharness.realsize.flaws import WRITE, Examined, Flaw, FlawKind
from gradharness.realsize.pairing import Reference
from gradharness.realsize.plan import Planner
from gradharness.realsize.recipe import Recipe
from gradharness.realsize.shrinking import Sighting, shrunk
from gradharness.realsize.sources import Sources
from gradharness.realsize.subject import Draw, Subject
from gradharness.results.findings import is_fault

MODES = ("value", "reverse", "forward")


@dataclass
class ArrayTally:
    """Of one dtype."""

    counts: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    not_run: dict[str, str] = field(default_factory=dict)
    sightings: list[Sighting] = field(default_factory=list)
    repeats: Counter[tuple[str, str, str]] = field(default_factory=Counter)  # by a flaw's key
    example: Examined = field(default_factory=Examined)
    rejected: int = 0
    without_value: int = 0


@dataclass(frozen=True)
class Manner:
    """How a survey departs from that of `check`."""

    written_for: str = ""  # the dtype whose precision its constants have; else the example's
    forward_at_edges: bool = False
    replays: bool = True  # a derivative that is taken inside the function cannot be recorded
    honours_detach: bool = True  # an op that has a spec owes its whole derivative
    plants_in: Collection[str] | None = None  # the only arguments that get edges
    review: Callable[[Recipe, Draw, Flaw], Flaw] | None = None  # a second opinion on a new fault


class ArraySurvey:
    def __init__(
        self,
        subject: Subject,
        reference: Subject | None,
        options: Options,
        spaces: Mapping[str, str],
        manner: Manner | None = None,
    ) -> None:
        self.subject, self._options, self._manner = subject, options, manner or Manner()
        self.reference = Reference(subject, reference) if reference else None
        self.drawer = Drawer(subject, options.seed, spaces)
        self._is_ready = False
        self._unusable: dict[str, str] = {}
        self._has_varied = False

    def _start(self) -> None:
        """The example's own dtype leads, unless this machine cannot compute in it."""
        subject, drawer, options = self.subject, self.drawer, self._options
        for dtype in dict.fromkeys([drawer.own_dtype, "float32"]):
            try:
                self._sources = Sources(
                    subject, self.reference, drawer, dtype, self._manner.replays
                )
                break
            except NotRun as reason:
                self._unusable[dtype] = str(reason)
            except UsageError:
                raise
            except (Exception, SystemExit) as error:
                raise UsageError(f"the function raises at its example: {describe(error)}") from None
        else:
            raise UsageError(f"not run: {next(iter(self._unusable.values()))}")
        self._sources.is_replayed &= self._manner.honours_detach
        tolerance = Tolerance(rtol=options.rtol, atol=options.atol)
        written_for = FORMATS[self._manner.written_for or drawer.own_dtype]
        standard = Standard(tolerance, written_for, drawer.declared)
        self._examiner = Examiner(subject, self.reference, drawer, self._sources, standard)
        self._leading, is_seen = dtype, self._sources.is_recorded
        self._planner = Planner(subject, drawer, self._accepts, options.fixed, is_seen)
        self._sources.compact = self._planner.compact
        self._is_ready = True

    def _accepts(self, recipe: Recipe) -> bool:
        """A spec is asked first, since a kernel checks no bounds."""
        draw = self.drawer.draw(recipe, self._leading)
        if self.reference and not self.reference.accepts(draw):
            return False
        return self.subject.accepts(draw)

    def run(
        self,
        dtype: str,
        modes: Collection[str],
        needs_values: bool,
        tally: ArrayTally,
        watch: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> Iterator[tuple[int, int]]:
        """Fills the tally, and yields how many recipes are done, out of how many.

        The first dtype that runs gets them all. Without `needs_values`, another truth has judged
        other values at the example's size.
        """
        with quietly(), watch():
            if not self._is_ready:
                self._start()
            if why := self._unusable.get(dtype) or self._sources.refusal(dtype):
                tally.not_run = dict.fromkeys(modes, why)
                return
            # A further dtype adds only its rounding, unless half precision would hide small faults.
            follows_a_half = dtype == "float32" and FORMATS[self._leading].bits == 16
            is_whole = follows_a_half or not self._has_varied
            example = Recipe(shapes={} if is_whole else self._planner.compact)
            self._at_example(example, dtype, modes, tally)
            recipes = self._recipes(example, tally.example, needs_values)
        for done, recipe in enumerate(recipes, 1):
            yield done, len(recipes) + 1
            wanted = [x for x in self._modes_for(recipe, modes) if x not in tally.not_run]
            with quietly(), watch():
                self._add(*self._examine(recipe, dtype, wanted), dtype, modes, tally)

    def _modes_for(self, recipe: Recipe, modes: Collection[str]) -> list[str]:
        """Forward mode is judged at smooth inputs, of no more than the compact size."""
        is_wanted = recipe.varied in ("example", "values", "integers")
        is_wanted &= not recipe.edge or self._manner.forward_at_edges
        has_forward = is_wanted and (bool(recipe.shapes) or not self._planner.compact)
        return [mode for mode in modes if mode != "forward" or has_forward]

    def _at_example(
        self, recipe: Recipe, dtype: str, modes: Collection[str], tally: ArrayTally
    ) -> None:
        try:
            tally.example = self._examiner.examine(recipe, dtype, self._modes_for(recipe, modes))
        except NotRun as reason:
            tally.example = Examined(not_run=dict.fromkeys(modes, str(reason)))
        except UsageError:
            raise
        except Exception as error:
            why = f"it cannot be judged at its example in {dtype}: {describe(error)}"
            if dtype == self._leading:
                raise UsageError(why) from error
            tally.example = Examined(not_run=dict.fromkeys(modes, why))
        tally.not_run = dict(tally.example.not_run)
        if self._holds(recipe, dtype):
            self._add(recipe, tally.example, dtype, modes, tally)

    def _recipes(self, example: Recipe, examined: Examined, needs_values: bool) -> list[Recipe]:
        if not examined.outcomes:
            return []
        planner = self._planner
        recipes = list(planner.smooth(example.shapes))
        if planner.compact and not example.shapes:
            recipes.append(Recipe("values", planner.compact))
        if not self._has_varied:
            self._has_varied = True
            ranks = list(examined.results.values())
            recipes += chain(planner.cotangents(ranks), planner.layouts(), planner.integers())
            recipes += chain(
                planner.sizes(), planner.edges(self._manner.plants_in) if needs_values else ()
            )
        # Those that keep the numbers go together, and so share their truth.
        return sorted(recipes, key=lambda recipe: not recipe.keeps_numbers)

    def _holds(self, recipe: Recipe, dtype: str) -> bool:
        if (where := self._options.where) is None:
            return True
        try:
            with within("--where"):
                return precondition.holds(where, self.drawer.draw(recipe, dtype).arrays)
        except UsageError:
            raise
        except (NotImplementedError, ValueError) as error:
            line = f"other values and sizes: {error}"
            if recipe.is_example and line not in self.subject.left_out:
                self.subject.left_out.append(line)
            return recipe.values == "example" and not (recipe.shapes or recipe.edge)

    def _examine(
        self, recipe: Recipe, dtype: str, modes: Collection[str]
    ) -> tuple[Recipe, Examined]:
        """The sizes of lesser arrays may be bound to each other, as a filter's is to its state's.

        A forward pass often lets a mismatch through that the backward pass raises on. That is a
        loud refusal, so it counts only if the main array's own sizes cause it.
        """
        if not self._holds(recipe, dtype):
            return recipe, Examined()
        examined = self._examiner.examine(recipe, dtype, modes)
        if examined.outcomes.get("reverse") == "error":
            shapes = self._planner.dimensions.of_main_array(recipe.shapes)
            if shapes != recipe.shapes:
                return self._examine(replace(recipe, shapes=shapes), dtype, modes)
        return recipe, examined

    def _add(
        self,
        recipe: Recipe,
        examined: Examined,
        dtype: str,
        modes: Collection[str],
        tally: ArrayTally,
    ) -> None:
        if review := self._manner.review:
            examined.revise(
                review(recipe, self.drawer.draw(recipe, dtype), x)
                if is_fault(x.outcome) and x.mode in modes and not tally.repeats[x.key]
                else x
                for x in examined.flaws
            )
        if (why := examined.not_run.get("forward")) and not tally.counts["forward"]:
            tally.not_run["forward"] = why
        if recipe.varied == "values":
            tally.rejected += examined.is_rejected
            tally.without_value += examined.has_no_value
        if examined.is_rejected and recipe.varied == "values":
            examined.outcomes = dict.fromkeys(("value", "reverse"), "pass")
        if not examined.has_no_value or recipe.varied == "values":
            for mode, outcome in examined.outcomes.items():
                if mode not in tally.not_run:
                    tally.counts[mode][outcome] += 1
        flaws = [x for x in examined.flaws if x.mode in modes and x.mode not in tally.not_run]
        new = [flaw for flaw in flaws if not tally.repeats[flaw.key]]
        if any(array.startswith(WRITE) for _, _, array in tally.repeats):
            # In another layout the same write hits a copy, or raises.
            is_echo = recipe.varied == "layouts"
            new = [flaw for flaw in new if not (is_echo and flaw.kind is FlawKind.BEHAVIOUR)]
        tally.repeats.update(flaw.key for flaw in flaws)
        if not new:
            return
        sighting = Sighting(recipe, examined, new)
        faults = [flaw for flaw in new if is_fault(flaw.outcome)]
        for flaw in faults[:1]:
            flaw.error_map = map_by_differences(flaw.slip) if flaw.slip else flaw.error_map
        maps = {flaw.key: flaw.error_map for flaw in faults}  # which say more before shrinking
        can_shrink = self.subject.can_shrink and not self.subject.is_compiled
        if faults and can_shrink and not recipe.is_example:
            wanted = {"value", "reverse", *(flaw.mode for flaw in faults)}
            examine = partial(self._examine, dtype=dtype, modes=wanted)
            sighting = shrunk(sighting, faults, self._planner, examine)
        for flaw in sighting.flaws:
            flaw.locate()
            flaw.error_map = maps.get(flaw.key)
        for flaw in examined.flaws:
            flaw.slip = None  # which holds arrays
        tally.sightings.append(sighting)
