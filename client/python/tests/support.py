import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from h5coord._link import Link, Lost

PROJECT = Path(__file__).resolve().parents[3]
#: A program that runs each line of its input, and prints its `result` or its error's code.
LINE_RUNNER = """
import sys, h5coord
for line in sys.stdin:
    try:
        result = None
        exec(line)
    except Exception as error:
        result = getattr(error, "code", repr(error))
    print(result, flush=True)
"""


def command(*arguments):
    return subprocess.run(
        ["h5coord", *map(str, arguments)], check=True, capture_output=True, text=True
    ).stdout


def status(*arguments):
    return json.loads(command("status", "--json", *arguments))


def assert_sound(path):
    """The file is finished, and its structures pass the checker."""
    wait_until(lambda: not os.path.exists(f"{path}.coord"))
    command("check", path)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)


def local_coordinator_pid():
    with contextlib.suppress(FileNotFoundError):
        return int((Path(os.environ["H5COORD_HOME"]) / "pid").read_text())
    return None


def local_pids(home):
    """Those of the coordinators that run in a home, the auxiliary ones too."""
    pids = []
    for file in Path(home).rglob("pid"):
        with contextlib.suppress(ProcessLookupError, FileNotFoundError):
            pid = int(file.read_text())
            # After a kill its number stays in the file, and may be another process's by now.
            if bytes(file.parent) in Path(f"/proc/{pid}/cmdline").read_bytes():
                pids.append(pid)
    return pids


def kill_local_coordinator(home=None):
    """Gives whether there was one."""
    pids = local_pids(home or os.environ["H5COORD_HOME"])
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return bool(pids)


@contextlib.contextmanager
def python(code, *arguments):
    """Another process, with pipes to it. It is killed at the end."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    prelude = "import sys, numpy as np, h5coord\n"
    with subprocess.Popen([sys.executable, "-uc", prelude + code, *map(str, arguments)], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


class Losses:
    """Ends this process's connection at the next message of a planned type."""

    def __init__(self, monkeypatch):
        self.planned = []
        frame, ask = Link.frame, Link.ask
        framed = []

        def noting(link, message, bulk=None):
            framed[:] = [message]
            return frame(link, message, bulk)

        def lossy(link, id_, data):
            [message] = framed
            if not self.planned or message["type"] != self.planned[0][0]:
                return ask(link, id_, data)
            _, lost, meanwhile = self.planned.pop(0)
            if lost == "answer":
                ask(link, id_, data)
                link.answer(id_)
            if meanwhile:
                meanwhile(link, message)
            link._answers.clear()
            raise Lost("by the test")

        monkeypatch.setattr(Link, "frame", noting)
        monkeypatch.setattr(Link, "ask", lossy)

    def plan(self, kind, lost, meanwhile=None):
        """`lost` is "request" or "answer"."""
        self.planned.append((kind, lost, meanwhile))


class Serve:
    def __init__(self, state, *arguments):
        self.state = state
        self.arguments = ["--state", state, "--log-level", "silent", *arguments]
        self.start(0)
        self.token = os.environ.get("H5COORD_TOKEN") or (state / "token").read_text().strip()
        self.read_token = (state / "read-token").read_text().strip()
        self.options = {"coordinator": self.url, "token": self.token}

    def start(self, port):
        line = ["h5coord", "serve", "--port", port, *self.arguments]
        self.process = subprocess.Popen(list(map(str, line)), stdout=subprocess.PIPE, text=True)
        self.url = self.process.stdout.readline().strip()
        assert self.url.startswith("ws"), "serve did not start"

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def restart(self):
        self.kill()
        self.start(self.url.rpartition(":")[2])
