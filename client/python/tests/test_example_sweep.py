import os

from pages import save_program
from support import PROJECT, assert_sound, kill_local_coordinator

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


def test_a_sweep_that_is_killed_and_resumed(installed, tmp_path):
    sweep, path = save_program("docs/guides/sweep.md", "sweep.py", tmp_path), tmp_path / "logistic.h5"
    first = installed.start("-c", FREEZING, sweep, cwd=tmp_path)
    assert first.stdout.readline() == "48 of 48 points to do\n"
    reported = {int(first.stdout.readline().split()[1]) for _ in range(5)}
    # As a batch system ends a job: the workers and the coordinator too.
    os.waitpid(first.pid, os.WUNTRACED)
    assert kill_local_coordinator(installed.variables["H5COORD_HOME"])
    installed.kill(first)
    assert os.path.exists(f"{path}.coord")

    heading, *lines = installed.run(sweep, cwd=tmp_path).splitlines()
    resumed = {int(line.split()[1]) for line in lines}
    assert heading == f"{len(resumed)} of 48 points to do"
    assert resumed.isdisjoint(reported)
    assert installed.run(sweep, cwd=tmp_path) == "0 of 48 points to do\n"

    # The space that the killed workers had reserved comes back, and the file is finished.
    assert_sound(path)
    installed.run(PROJECT / "client/python/tests/manual/judges/guides_sweep.py", cwd=tmp_path)
