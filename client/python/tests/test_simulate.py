"""`h5coord simulate` from the wheel, where a workload has no Node and no node_modules beside it."""

from installation import PATIENCE_SECONDS
from pages import save_program


def test_a_workload_that_fails_is_shown_with_its_calls(installed, tmp_path):
    save_program("docs/guides/testing-your-workload.md", "counter.mjs", tmp_path)
    arguments = ["simulate", "counter.mjs", "--report", "report.html"]
    process = installed.start(*arguments, program=installed.command, cwd=tmp_path)
    printed, _ = process.communicate(timeout=PATIENCE_SECONDS)
    assert process.returncode == 1
    assert "Run it again: h5coord simulate counter.mjs --seed" in printed
    for text in (printed, (tmp_path / "report.html").read_text()):
        assert "file.attrs.set('count', 1) → " in text


def test_a_scenario_that_libhdf5_judges(installed):
    printed = installed.run("simulate", "--scenario", "hdf5", "--seeds", 2, program=installed.command)
    assert "2 passed, 0 failed" in printed
