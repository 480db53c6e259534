"""Reading and writing the baseline file."""

import codecs
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradharness.errors import UsageError
from gradharness.floats import FORMATS
from gradharness.results.baseline.file import parse, read_baseline, render
from gradharness.results.baseline.line import write_entry
from gradharness.results.baseline.model import Entry
from gradharness.results.model import CellKey, Witness

TEXT = """\
# Ours, héritée.
gradharness baseline 1
recorded jax cpu

# Reported upstream.
clip-jax-min-max.v2-cpu-float16-forward-compiled wrong +tiny;lo=-1 at x=0.5 with lo=-1 hi=0.1

norm-jax-native-cpu-float32-reverse nonfinite edge:origin at v=[0,-0,3] if jax<0.11  # see #12

sinc-jax-native-cpu-float32-reverse error -
sinc-jax-native-cpu-float32-reverse wrong +small at x=0.1

# The last word.
end of baseline
"""
CELL = "abs-jax-native-cpu-float32-reverse"
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def framed(line):
    return f"gradharness baseline 1\n{line}\nend of baseline\n"


def test_each_part_of_a_line_is_read():
    clip, norm, crash, sinc = parse(TEXT).entries
    assert clip.cell == CellKey("clip", "jax", "min-max.v2", "cpu", "float16", "forward", True)
    assert (clip.region, clip.comments) == ("+tiny;lo=-1", ("# Reported upstream.",))
    assert clip.witness == Witness({"x": "0.5"}, {"lo": "-1.0", "hi": "0.1"})
    assert norm.witness.inputs == {"v": ["0.0", "-0.0", "3.0"]}
    assert (norm.outcome, norm.versions, norm.reason) == ("nonfinite", "<0.11", "see #12")
    assert (crash.region, crash.witness.inputs) == ("", {})
    assert float(sinc.witness.inputs["x"]) == struct.unpack("f", struct.pack("f", 0.1))[0]


def test_a_file_in_order_is_written_back_unchanged_but_for_its_format():
    # Its faulty cells ran, but for the one that depends on a version.
    ran = (
        "ran jax-min-max-cpu-compiled in float16 forward-? for clip:v2\n"
        "ran jax-native-cpu in float32 reverse-? for sinc\n"
    )
    expected = TEXT.replace("baseline 1", "baseline 3").replace("jax cpu\n", f"jax cpu\n{ran}")
    assert render(parse(TEXT)) == expected


def test_entries_are_sorted_and_take_their_comments_along():
    text = render(parse(framed(f"{CELL} wrong b\n# on a\n{CELL} wrong a")))
    assert f"# on a\n{CELL} wrong a\n{CELL} wrong b\n" in text


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + TEXT.encode(),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("\n", " \t\n\n  ").encode(),
        TEXT.replace(" wrong ", "\twrong\xa0\xa0").encode(),
        TEXT.replace("x=0.5", "x = 0x1p-1").replace(",-0,", ", −0, ").encode(),
        TEXT.replace("jax<0.11", "< 0.11").encode(),
        TEXT.rstrip().encode(),
    ],
    ids=["bom", "utf-16", "crlf", "cr", "padded", "tabs", "numbers", "versions", "no-newline"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved, tmp_path):
    path = tmp_path / "déjà vu.txt"
    path.write_bytes(saved)
    assert read_baseline(path) == parse(TEXT)


def test_a_cut_at_any_place_is_noticed():
    for length in range(len(TEXT.rstrip())):
        with pytest.raises(UsageError, match="truncated"):
            parse(TEXT[:length])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace("baseline 1", "baseline 4"), "format 4 is newer"),
        ('{"format": 1}', "not a baseline"),
        (TEXT + f"{CELL} wrong a\n", "line 15: move it above"),
        (framed("<<<<<<< HEAD"), "line 2: a merge conflict"),
        (framed("recorded jax cpuu"), "did you mean 'cpu'"),
        (framed("recorded jax"), "recorded BACKEND DEVICE"),
        (framed(f"{CELL} wrnog a"), "line 2: unknown outcome 'wrnog' (did you mean 'wrong'?)"),
        (framed(f"{CELL} wrong at x=1"), "needs a cell, an outcome and a region"),
        (framed("abs-jax-native wrong a"), "is not a cell"),
        (framed(f"{CELL.replace('32', '23')} wrong a"), "did you mean 'float32'"),
        (framed(f"{CELL} wrong a known bug"), "a reason starts with"),
        (framed(f"{CELL} wrong a at x=1 known bug"), "start a reason with"),
        (framed(f"{CELL} wrong a at x=1,5"), "'1,5' is not a number"),
        (framed(f"{CELL} wrong a at x=nan"), "NaN cannot be a witness"),
        (framed(f"{CELL} wrong a at x=1 x=2"), "x is given twice"),
        (framed(f"{CELL} wrong a at x=1 at y=2"), "may each appear once"),
        (framed(f"{CELL} wrong a at x=1 with p=[1]"), "takes one number"),
        (framed(f"{CELL} wrong a at x=1 if torch<3"), "write 'if jax>=1.2,<2'"),
        (framed(f"{CELL} wrong a at x=1 if jax"), "cannot read the versions"),
        (framed(f"{CELL} wrong a at x={'1' * 30_000}"), "longer than the limit"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_slip_is_refused_with_its_cause(text, message):
    with pytest.raises(UsageError) as refusal:
        parse(text)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("versions", "version", "holds"),
    [
        ("<2.14", "2.13.0+cu130", True),
        ("<2.14", "2.14.0", False),
        (">=2.14", "2.14.0a0+git1f2e", True),
        ("<2.14", "2.14.0.dev20260101", False),
        ("<2.14.0rc2", "2.14.0rc1", True),
        (">=2,<3,!=2.5.*", "2.5.1", False),
        ("<3", "unknown", False),
    ],
)
def test_an_entry_holds_for_its_versions_only(versions, version, holds):
    (entry,) = parse(framed(f"{CELL} wrong a if jax{versions}")).entries
    assert entry.holds_for(version) is holds


@SEEDED
@given(st.sampled_from(list(FORMATS)), st.binary(min_size=8, max_size=8))
def test_a_witness_comes_back_bit_for_bit(dtype, pattern):
    number_format = FORMATS[dtype]
    rank = int.from_bytes(pattern, signed=True) >> (64 - number_format.bits)
    witness = Witness({"x": repr(float(number_format.unrank(rank)))}, {})
    entry = Entry(CellKey("f", "b", "i", "cpu", dtype, "value", False), "wrong", "a", witness)
    assert parse(framed(write_entry(entry))).entries == [entry]


PIECES = st.sampled_from(
    [
        *" #=,[]-\n\t\x00\x1c\u2028",
        *[" at ", " with ", " if ", "recorded ", "end of baseline\n", "gradharness ", "-compiled"],
        *["1e999999999", "0x", "0x1p-99999", "9" * 5000, "٣", "1_0", "inf", "===", "~=1", ".*"],
    ]
)
EDITS = st.tuples(st.integers(0, len(TEXT)), st.integers(0, 12), PIECES | st.text(max_size=5))


@SEEDED
@given(st.lists(EDITS, min_size=1, max_size=3))
def test_a_mangled_file_is_refused_in_one_line_or_is_valid(edits):
    text = TEXT
    for start, length, piece in edits:
        text = text[:start] + piece + text[start + length :]
    try:
        baseline = parse(text)
    except UsageError as error:
        assert len(str(error).splitlines()) == 1
        return
    for entry in baseline.entries:
        assert entry.holds_for("1.0") in (True, False)
    again = parse(render(baseline))
    assert sorted(map(repr, again.entries)) == sorted(map(repr, baseline.entries))
