"""What a backend's badge says."""

from typing import NamedTuple

from gradharness.report.headline import Headline
from gradharness.report.legend import NOT_RUN
from gradharness.vocabulary import demanded_level

# All dark enough for white text.
_COLOURS = {
    None: "#5b616b",
    "strict": "#17753f",
    "safe": "#1c64ad",
    "correct": "#8f5c00",
    "failing": "#b92d26",
}
_NAME_COLOUR = "#2b2f36"
_LETTER_WIDTH = 6.2
_PADDING = 7


class Segment(NamedTuple):
    text: str
    colour: str
    left: int
    width: int
    text_width: int


def segments(headline: Headline) -> list[Segment]:
    """The version, then for each kind how many ops reach the level that a run demands."""
    parts = [(f"{headline.backend} {headline.version}".strip()[:60], _NAME_COLOUR)]
    for standing in headline.standings:
        score, level = standing.first_order, demanded_level(standing.kind)
        verdict = f"{score.reaching(level)}/{score.total} {level}" if score.level else NOT_RUN
        parts.append((f"{standing.kind} ops: {verdict}", _COLOURS[score.level]))
    placed, left = [], 0
    for text, colour in parts:
        width = round(len(text) * _LETTER_WIDTH)
        placed.append(Segment(text, colour, left, width + 2 * _PADDING, width))
        left += placed[-1].width
    return placed
