import json
import os
import socket
import subprocess

import h5py
import pytest

import h5coord


def test_the_status_describes_a_writer_and_an_evicted_one_commits_nothing(path, serve, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "77")
    server = serve("--root", path.parent)

    def command(*arguments):
        line = ["h5coord", *arguments, "--url", server.url]
        variables = {**os.environ, "H5COORD_TOKEN": server.token}
        return subprocess.run(line, env=variables, check=True, capture_output=True, text=True).stdout

    f = h5coord.File(path, "a", **server.options)
    f.attrs["before"] = 1
    [writer] = json.loads(command("status", "--json"))["files"][0]["members"]
    assert (writer["job"], writer["command"].startswith("python")) == ("77", True)
    command("evict", f"{socket.gethostname()}:{os.getpid()}")
    with pytest.raises(PermissionError, match="evicted"):
        f.attrs["after"] = 2
    server.restart()
    with pytest.raises(PermissionError, match="evicted"):
        f.attrs["after"] = 2
    with pytest.raises(PermissionError, match="evicted"):
        f.close()
    command("recover", path)
    with h5py.File(path) as judged:
        assert list(judged.attrs) == ["before"]
