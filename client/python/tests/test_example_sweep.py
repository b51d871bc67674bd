import os
import runpy

import h5py
import numpy as np
from installation import EXAMPLES
from support import assert_sound, kill_local_coordinator

#: Runs the example, and freezes it with its workers after six lines, however slowly they are read.
FREEZING = """
import os, runpy, signal, sys
lines = []
def show(line, flush):
    print(line, flush=flush)
    lines.append(line)
    if len(lines) == 6:
        os.killpg(0, signal.SIGSTOP)
del sys.argv[0]
runpy.run_path(sys.argv[0], {"print": show}, "__main__")
"""


def test_a_sweep_that_is_killed_and_resumed(installed, path):
    sweep = EXAMPLES / "sweep.py"
    first = installed.start("-c", FREEZING, sweep, path)
    assert first.stdout.readline() == "48 of 48 points to do\n"
    reported = {int(first.stdout.readline().split()[1]) for _ in range(5)}
    # As a batch system ends a job: the workers and the coordinator too.
    os.waitpid(first.pid, os.WUNTRACED)
    assert kill_local_coordinator(installed.variables["H5COORD_HOME"])
    installed.kill(first)
    assert os.path.exists(f"{path}.coord")

    heading, *lines = installed.run(sweep, path).splitlines()
    resumed = {int(line.split()[1]) for line in lines}
    assert heading == f"{len(resumed)} of 48 points to do"
    assert resumed.isdisjoint(reported)
    assert installed.run(sweep, path) == "0 of 48 points to do\n"

    # The space that the killed workers had reserved comes back, and the file is finished.
    assert_sound(path)
    simulate = runpy.run_path(sweep)["simulate"]
    with h5py.File(path) as f:
        assert sorted(f["results"]["point"]) == sorted(map(int, f["orbits"])) == list(range(48))
        for point, rate, mean in f["results"]:
            np.testing.assert_array_equal(f[f"orbits/{point}"], simulate(float(rate)))
            assert mean == f[f"orbits/{point}"][:].mean()
