"""Runs many scripts in this one process, each in a fresh namespace, and reports what they print.

It is started by its path and imports nothing of gradharness. Its arguments are a file that lists
the scripts, each with a module name, and the seconds that one may take.
"""

import contextlib
import faulthandler
import io
import json
import os
import runpy
import sys


def main(listing: str, timeout: str) -> None:
    with open(listing, encoding="utf-8") as file:
        scripts = json.load(file)
    # Native libraries write to stdout too, so the reports get a descriptor of their own.
    with os.fdopen(os.dup(1), "w") as reports:
        os.dup2(2, 1)
        for path, name in scripts:
            printed, error = io.StringIO(), None
            faulthandler.dump_traceback_later(float(timeout), exit=True)
            try:
                with contextlib.redirect_stdout(printed):
                    runpy.run_path(path, run_name=name)
            except (Exception, SystemExit) as raised:
                error = " ".join(f"{type(raised).__name__}: {raised}".split())[:300]
            print(json.dumps([printed.getvalue(), error]), file=reports, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
