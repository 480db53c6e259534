"""What the tests of whole arrays share."""

import subprocess
import sys

import gradharness
from gradharness.results.findings import is_fault

QUICK = {"dtype": "float32", "device": "cpu", "examples": 0}


def faults_in(results):
    return [f for cell in results.cells for f in cell.findings if is_fault(f.outcome)]


def faults(function, spec=None, **options):
    return faults_in(gradharness.check(function, spec, **QUICK | options))


def printed_by(script, folder):
    (folder / "reproducer.py").write_text(script)
    done = subprocess.run(
        [sys.executable, folder / "reproducer.py"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
