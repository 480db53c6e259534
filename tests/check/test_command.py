"""Wrong calls of the commands: exit 2, and one line with the cause and the nearest choice."""

import pytest

from gradharness.cli.app import run_app


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run --op sinx", "unknown op 'sinx' (did you mean 'sin"),
        ("run --backend troch", "unknown backend 'troch' (did you mean 'torch'?)"),
        ("run --dtype flaot32", "unknown dtype 'flaot32' (did you mean 'float32'?)"),
        ("run --mode revers", "did you mean 'reverse'"),
        ("run --update-baseline", "--update-baseline needs --baseline"),
        ("explain sqrt 1,5x", "is not a number"),
        ("explain sqrt one", "'one' is not a number (write it like"),
        ("check math:sin", "--spec"),
        ("check sin --spec sin", "write FILE.py:FUNC or package.module:FUNC"),
        ("check absent.py:f --spec sin", "absent.py: no such file"),
        ("check math:sine --spec sin", "unknown function 'sine' (did you mean 'sin"),
        ("check math:sin --spec sin --backend troch", "did you mean 'torch'"),
        ("check math:sin --spec sin --backend torch --backend jax", "give --backend once"),
        ("check math:sin --spec huber --param delat=1", "did you mean 'delta'"),
        ("check math:sin --spec huber --param delta", "write NAME=VALUE"),
        ("check math:sin --spec sin --where x>0 --where y>0", "--where: unknown name 'y'"),
        ("check math:sin --spec sin --rtol nan", "--rtol must be a finite number"),
        ("check math:sin --spec sin --timeout 0", "--timeout must be a positive number"),
    ],
)
def test_a_wrong_call_is_refused_in_one_line(command, message, capsys):
    assert run_app(command.split()) == 2
    printed = capsys.readouterr()
    (line,) = printed.err.splitlines()
    assert line.startswith("error: ")
    assert message in line
    assert printed.out == ""
