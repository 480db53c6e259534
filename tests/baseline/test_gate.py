"""The files, the output and the exit status of a run."""

import json
import os
from xml.etree import ElementTree

import pytest
import typer

from gradharness.cli.judging import finish
from gradharness.errors import UsageError
from gradharness.options import Options
from gradharness.results.gate.gate import Gate
from gradharness.results.io import dumps

KNOWN = "abs-jax-native-cpu-float32-reverse wrong +tiny at x=0.5  # cancels"


class Command(Gate):
    """A gate, and the end of a command that has it."""

    def __init__(self, as_json=False, **options):
        self.options, self.as_json = Options(**options), as_json
        super().__init__(self.options)

    def finish(self, results):
        with pytest.raises(typer.Exit) as ending:
            finish(self.options, self, results, self.as_json)
        return ending.value.exit_code


@pytest.fixture
def baseline(make, tmp_path):
    path = tmp_path / "known.txt"
    path.write_text(make.text(KNOWN))
    return path


@pytest.fixture
def faulty(make):
    return make.results(make.cell(make.finding("wrong", "+tiny")))


def test_the_exit_status_follows_the_baseline(make, baseline, faulty, capsys):
    assert Command().finish(faulty) == 1
    assert Command(baseline=baseline).finish(faulty) == 0
    assert "1 known, 0 new" in capsys.readouterr().out
    assert Command(baseline=baseline).finish(make.results(make.cell())) == 0
    assert KNOWN in capsys.readouterr().out
    assert Command(baseline=baseline, strict_baseline=True).finish(make.results(make.cell())) == 1


def test_witnesses_are_handed_to_their_cell(baseline, faulty):
    ((key, (witness,)),) = Command(baseline=baseline).witnesses.items()
    assert (key, witness.inputs) == (faulty.cells[0].key, {"x": "0.5"})


def test_with_json_stdout_holds_the_results_file_alone(baseline, faulty, tmp_path, capsys):
    Command(baseline=baseline, out=tmp_path / "a" / "b", as_json=True).finish(faulty)
    printed = capsys.readouterr()
    assert json.loads(printed.out) == json.loads((tmp_path / "a/b/results.json").read_text())
    assert "1 known" in printed.err


def test_a_run_that_judged_nothing_is_an_error_and_records_nothing(make, tmp_path):
    gate = Command(baseline=tmp_path / "new.txt", update_baseline=True)
    with pytest.raises(UsageError, match="no point was judged: no forward rule"):
        gate.finish(make.results(make.cell(not_run="no forward rule")))
    assert list(tmp_path.iterdir()) == []


def test_an_update_shows_the_reason_that_it_removes(make, baseline, capsys):
    assert Command(baseline=baseline, update_baseline=True).finish(make.results(make.cell())) == 0
    assert "cancels" in capsys.readouterr().out
    assert "cancels" not in baseline.read_text()


def test_an_edit_during_the_run_survives_the_update(make, baseline, faulty):
    gate = Command(baseline=baseline, update_baseline=True)
    baseline.write_text(make.text("# Just typed."))
    gate.finish(faulty)
    assert "# Just typed." in baseline.read_text()
    assert "wrong +tiny" in baseline.read_text()


@pytest.mark.parametrize("writes", ["baseline", "results"])
def test_ctrl_c_while_writing_leaves_the_old_file(make, baseline, faulty, monkeypatch, writes):
    folder = baseline.parent
    (folder / "results.json").write_text(dumps(faulty))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    gate = (
        Command(out=folder)
        if writes == "results"
        else Command(baseline=baseline, update_baseline=True)
    )

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        gate.finish(make.results(make.cell()))
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_damaged_or_newer_files_are_refused_before_the_run(make, baseline, faulty):
    results = baseline.parent / "results.json"
    newer = json.dumps(json.loads(dumps(faulty)) | {"format": 2})
    for path, text, cause in [
        (baseline, make.text(KNOWN)[:-20], "truncated"),
        (baseline, make.text(KNOWN).replace("baseline 1", "baseline 4"), "newer"),
        (results, dumps(faulty)[:-20], "truncated"),
        (results, newer, "newer"),
    ]:
        path.write_text(text)
        settings = (
            {"out": path.parent} if path is results else {"baseline": path, "update_baseline": True}
        )
        with pytest.raises(UsageError, match=f"{path.name}.*{cause}"):
            Command(**settings)
        assert path.read_text() == text


def test_a_wrong_call_is_refused_before_the_run(baseline, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    for settings, message in [
        ({"update_baseline": True}, "--update-baseline needs --baseline"),
        ({"strict_baseline": True}, "--strict-baseline needs --baseline"),
        ({"level": "saef"}, "did you mean 'safe'"),
        ({"baseline": tmp_path / "absent"}, "create it with --update-baseline"),
        ({"baseline": tmp_path}, "cannot read it"),
        ({"out": baseline}, "is not a folder"),
        ({"junit": tmp_path}, "not a regular file"),
        ({"junit": tmp_path / ("n" * 300)}, "too long"),
        ({"junit": tmp_path / "loop"}, "loop"),
        ({"junit": baseline, "baseline": baseline}, "different files"),
    ]:
        with pytest.raises(UsageError, match=message):
            Command(**settings)


def test_junit_has_a_case_for_each_cell_and_keeps_markup_as_text(make, baseline, tmp_path):
    cause = '</failure>]]> & "é" \x1b[31m\x00\udc80'
    results = make.results(
        make.cell(make.finding("wrong", "+tiny")),
        make.cell(make.finding("error", "", message=cause), op="exp"),
        make.cell(op="log", not_run=cause),
        make.cell(op="sin"),
    )
    Command(baseline=baseline, junit=tmp_path / "junit.xml").conclude(results)
    (suite,) = ElementTree.parse(tmp_path / "junit.xml").getroot()
    known, failed, skipped, passed = suite
    shown = '</failure>]]> & "é" \\x1b[31m\\x00\\udc80'
    assert [suite.get(count) for count in ("tests", "failures", "skipped")] == ["4", "1", "2"]
    assert known.find("skipped").attrib == {"type": "expected failure", "message": "cancels"}
    assert '</failure>]]> & "é"' in failed.find("failure").text
    assert skipped.find("skipped").get("message") == f"not run: {shown}"
    assert (passed.get("name"), len(passed)) == ("sin-jax-native-cpu-float32-reverse", 0)
