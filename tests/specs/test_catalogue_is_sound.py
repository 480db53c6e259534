"""Every built-in spec is complete and agrees with itself."""

from collections import Counter

import pytest

from gradharness.exact.spec.catalogue import Catalogue
from gradharness.verify.selfcheck import check_spec

CATALOGUE = Catalogue()


@pytest.mark.parametrize("name", CATALOGUE.names())
def test_spec_agrees_with_itself(name):
    assert check_spec(CATALOGUE.get(name)) == []


@pytest.mark.parametrize("name", CATALOGUE.names())
def test_spec_says_all_that_a_built_in_one_must(name):
    spec = CATALOGUE.get(name)
    assert spec.name == name
    assert spec.summary
    assert spec.family
    # A Jacobian of matrices has four axes, and some slopes have no closed form: those are derived.
    assert set(spec.gradient) in (set(spec.arg_names), set())
    assert len({edge.name for edge in spec.edges}) == len(spec.edges)
    assert all(edge.why and "\n" not in edge.why for edge in spec.edges)


def test_no_name_or_alias_stands_for_two_ops():
    names = CATALOGUE.names()
    uses = Counter(names + [alias for name in names for alias in CATALOGUE.get(name).aliases])
    assert [name for name, count in uses.items() if count > 1] == []
