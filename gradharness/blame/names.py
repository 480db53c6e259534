"""The inputs of a guilty op, under the names that the user's code has for them."""

import ast
import re

import numpy as np

from gradharness.blame.element import Element, index_within
from gradharness.lowering.safe_ops import input_names
from gradharness.record.model import Op, Record, Value, is_inexact
from gradharness.record.source import mentions_a_variable, operand_for, source_of
from gradharness.results.model import Input
from gradharness.results.numbers import nested

_MOST_SHOWN = 16
_LONGEST_NAME = 40


def shown_inputs(record: Record, op: Op, element: Element, by_parameter: bool) -> dict[str, Input]:
    """The entries that the element is made of, or the first of them if they are many."""
    shown: dict[Value, np.ndarray] = {}
    for value, box in zip(op.inputs, element.boxes, strict=True):
        array = record.numbers[value]
        if op.formula:
            shown[value] = np.asarray(array[index_within(element.index, array.shape)])
        elif is_inexact(array):
            shown[value] = np.squeeze(array[(*box, ...)])
    varied = [value for value in shown if not value.is_literal] or list(shown)
    own_names = dict(zip(shown, input_names(op.name, len(shown)), strict=True))
    parameters = dict(zip(op.inputs, op.custom.parameters, strict=False)) if op.custom else {}
    found: dict[str, Input] = {}
    for value in varied:
        name = parameters.get(value) if by_parameter else None
        name = name or _users_name(record, op, value)
        if not name or name in found:
            name = _apart_from_the_users(own_names[value], record, op)
        numbers = shown[value].real.astype(float)
        few = numbers if numbers.size <= _MOST_SHOWN else numbers.flat[:_MOST_SHOWN]
        found[name] = nested(few.tolist(), repr)
    return found


def _users_name(record: Record, op: Op, value: Value) -> str:
    """The operand as it is written; else the argument of the function that it is."""
    maker = record.producers.get(value)
    if maker and maker.site == op.site:  # it was made within the same call
        return ""
    node = operand_for(record, [op], op, value)
    text = ast.unparse(node) if node and mentions_a_variable(node, op.site.file) else ""
    while maker and maker.name == "clone":  # a check passes copies of its arguments
        maker = record.producers.get(value := maker.inputs[0])
    return text if 0 < len(text) <= _LONGEST_NAME else value.name


def _apart_from_the_users(name: str, record: Record, op: Op) -> str:
    taken = {*re.findall(r"\w+", source_of(op.site.file)), *(x.name for x in record.arguments)}
    return f"its {name}" if name in taken else name
