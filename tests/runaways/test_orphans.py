import os
import select
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the means")

# The sum holds the GIL for hours. The worker and its child hold stderr open while they live.
STUCK = """
import os, subprocess, sys

def f(x):
    subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    os.write(2, b"%d\\n" % os.getpid())
    sum(range(10**14))
"""
# These tests may themselves run in the background, or under nohup.
START = """
import signal, gradharness.cli
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)
gradharness.cli.main()
"""


@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL", "SIGHUP", "SIGINT"])
@pytest.mark.parametrize("command", ["check --spec abs", "sweep abs --jobs 1 --function"])
def test_no_process_outlives_the_command(tmp_path, env, write, command, name):
    write("stuck.py", STUCK)
    write("start.py", START)
    line = f"start.py {command} stuck.py:f --backend autograd --dtype float32"
    line += " --examples 0" if command.startswith("check") else ""
    with subprocess.Popen(
        [sys.executable, *line.split()],
        cwd=tmp_path,
        env=env,
        stderr=subprocess.PIPE,
        bufsize=0,
    ) as process:
        worker = int(process.stderr.readline())
        process.send_signal(getattr(signal, name))
        closed = select.poll()
        closed.register(process.stderr, select.POLLHUP)
        if not (ended := closed.poll(60_000)):
            with suppress(ProcessLookupError):
                os.killpg(worker, signal.SIGKILL)
        assert ended
