"""Times whole processes."""

import os
import statistics
import subprocess
import tempfile
from typing import NamedTuple

# A process of its own starts each command, or the peak would include the memory of the benchmark itself.
_WRAPPER = """
import os, subprocess, sys, time
started = time.perf_counter()
child = subprocess.Popen(sys.argv[2:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
figures = time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
open(sys.argv[1], "w").write(" ".join(map(str, figures)))
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float

    def __str__(self):
        return f"{self.wall:7.2f} s wall {self.cpu:7.2f} s CPU {self.megabytes:5.0f} MB"


def timed(home, *command):
    with tempfile.NamedTemporaryFile("r") as figures:
        words = ["python", "-S", "-c", _WRAPPER, figures.name, *map(str, command)]
        done = subprocess.run(words, env=home.env, cwd=home.path, stderr=subprocess.PIPE, text=True)
        assert done.returncode == 0, done.stderr
        return Cost(*map(float, figures.read().split()))


def median(costs):
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def show(label, cost, baseline=None):
    ratio = (
        f"  {baseline.wall / cost.wall:5.2f}x wall {baseline.cpu / cost.cpu:5.2f}x CPU" if baseline else ""
    )
    print(f"{label:<46}{cost}{ratio}  (load {os.getloadavg()[0]:.1f})", flush=True)
