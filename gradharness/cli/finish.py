"""The end of a command that judges: print the JSON or the summary, and exit."""

import sys
from typing import Any, NoReturn

import typer

from gradharness.cli.progress import progress_bar
from gradharness.gate.gate import Gate
from gradharness.options import Options
from gradharness.results.io import dumps
from gradharness.results.model import Results
from gradharness.run.executor import Executor


def execute(options: Options, as_json: bool, function: Any = None) -> NoReturn:
    with Executor(options, function) as executor, progress_bar() as progress:
        results = executor.run(progress=progress)
    finish(options, executor.gate, results, as_json)


def finish(options: Options, gate: Gate, results: Results, as_json: bool) -> NoReturn:
    try:
        conclusion = gate.conclude(results)
    finally:
        if as_json:
            print(dumps(results).rstrip("\n"))
    if not as_json:
        print(conclusion.text)
    elif options.baseline:  # the results do not say which findings are new
        print(conclusion.text, file=sys.stderr)
    raise typer.Exit(0 if conclusion.conforms else 1)
