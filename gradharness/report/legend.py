"""The report's words and signs for levels and outcomes."""

from gradharness.vocabulary import OUTCOMES, level_of

NOT_RUN = "not run"

# Colour is never the only signal: each level has a sign too.
SIGNS = {"strict": "★", "safe": "✓", "correct": "!", "failing": "✕", NOT_RUN: "–"}

LEVEL_MEANINGS = {
    "strict": "Accurate everywhere, and canonical at every edge.",
    "safe": "Never poisons a training run, though it may lose digits or follow another convention.",
    "correct": "Mathematically defensible, but returns NaN or infinity where no derivative exists.",
    "failing": "Has a bug: a wrong number, or none where one exists.",
    NOT_RUN: "No such device, op, dtype or mode. It says nothing either way.",
}

OUTCOME_MEANINGS = {
    "pass": "Within 4 ULP of the truth, or the canonical choice at an edge.",
    "flushed": "Right once subnormals are flushed to zero, as this backend does.",
    "imprecise": "Further off, but by no more than a tiny change of input or √eps explains.",
    "lost": "The digits are gone, but the error is at most 8 eps of the size at random inputs.",
    "convention": "An admissible answer within rounding of an edge, but not the canonical one.",
    "hazard": "NaN or infinity where mathematics does not forbid it.",
    "nonfinite": "NaN or infinity where a finite answer exists.",
    "wrong": "Any other number.",
    "error": "It raised, crashed, hung, or returned the wrong shape or dtype.",
    "unspecified": "No claim can be made here; this never counts as a pass.",
}

MODE_MEANINGS = {
    "value": "The op's result itself.",
    "reverse": "The gradient by backpropagation.",
    "forward": "The gradient by forward mode, one argument at a time.",
    "second": "The whole Hessian.",
    "masked": "Reverse mode with a zero cotangent, as in the unused branch of a where; 0 is right.",
    "scaled": "Reverse mode with a tiny and a huge cotangent, as inside a longer computation.",
}

# An outcome is drawn like the best level that allows it.
TONES = {outcome: level_of([outcome]) or NOT_RUN for outcome in OUTCOMES}
