"""The coordinator and the `h5coord` command, which are Node programs, and the Node that runs them.

This is apart from `h5coord` so that the command starts without loading NumPy. The wheel adds `app/`, and `installed.json`
with the paths of Node and of that folder. Nothing here is written to at run time, or found through the PATH.
"""

import json
import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))


def installed() -> dict[str, str] | None:
    """The paths `node` and `app`, or None for source that no wheel has installed."""
    try:
        with open(os.path.join(_FOLDER, "installed.json"), encoding="utf-8") as file:
            return {name: os.path.join(_FOLDER, path) for name, path in json.load(file).items()}
    except FileNotFoundError:
        return None


def command_line() -> list[str] | None:
    paths = installed()
    return [paths["node"], os.path.join(paths["app"], "dist/cli/main.js")] if paths else None


def build_id() -> str | None:
    """What tells this coordinator from that of another installation. It is not kept, since pip may replace both."""
    if paths := installed():
        with open(os.path.join(paths["app"], "dist/build-id.json"), encoding="utf-8") as file:
            return str(json.load(file))
    return None


def main() -> None:
    """The process becomes Node, so that signals and the exit status are the command's own."""
    line = command_line()
    if line is None:
        sys.exit('h5coord: this is the source alone. Run "pip install ." at the top of the clone.')
    try:
        os.execv(line[0], [*line, *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"h5coord: cannot run {line[0]}: {error.strerror}. Install h5coord again.")
