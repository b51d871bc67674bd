"""Reads the examples of the README and the manual. CONTRIBUTING.md has the rules for them."""

import re
from dataclasses import dataclass

from support import PROJECT

PAGES = ["README.md", *sorted(str(path.relative_to(PROJECT)) for path in PROJECT.glob("docs/**/*.md"))]
LANGUAGES = ("js", "ts", "python")
NOT_RUN = ("text", "json", "ini", "csv", "yaml", "sh not-run")

_FENCE = re.compile(r"^( *)```(.*)\n((?:.*\n)*?)\1```$", re.MULTILINE)
_FILE_NAME = re.compile(r"(?:#!.*\n)?(?:#|//) ([\w-]+\.\w+)\n")
_PROGRAM_START = re.compile(r"(?:(?:#|//).*\n|\n)*(?:import|from) ")


@dataclass
class Example:
    line: int
    kind: str
    code: str
    #: An example with a name is saved, for a later one to run.
    name: str | None = None
    #: What it must print, where `...` stands for anything.
    output: str | None = None


def examples_in(text):
    """Raises ValueError for a block that would go untested."""
    examples = []
    for fence in _FENCE.finditer(text):
        indent, kind, body = fence.groups()
        line, code = text.count("\n", 0, fence.start()) + 1, re.sub(f"(?m)^{indent}", "", body)
        last = examples[-1] if examples and not examples[-1].name else None
        if kind in NOT_RUN:
            continue
        if kind == "console":
            examples += _commands_in(code, line)
        elif kind == "output":
            if not last or last.kind == "console":
                raise ValueError(f"The output in line {line} follows no program.")
            last.output = (last.output or "") + code
        elif kind not in (*LANGUAGES, "sh"):
            raise ValueError(f"The block in line {line} is of the unknown kind {kind!r}.")
        elif named := _FILE_NAME.match(code):
            if named[1] not in "".join(
                later[3] for later in _FENCE.finditer(text, fence.end()) if _runs(later)
            ):
                raise ValueError(f"No later example runs {named[1]} of line {line}.")
            examples.append(Example(line, kind, code, name=named[1]))
        elif kind == "sh" or _PROGRAM_START.match(code):
            examples.append(Example(line, kind, code))
        elif last and last.kind == kind:
            last.code += code
        else:
            raise ValueError(f"The block in line {line} has no import, and follows no {kind} program.")
    if stray := re.search(r"^[ >]*(```|~~~).*", _FENCE.sub("", text), re.MULTILINE):
        raise ValueError(f"The fence {stray[0]!r} is not understood.")
    return examples


def _runs(fence):
    return fence[2] in (*LANGUAGES, "sh", "console")


def _commands_in(transcript, line):
    before, *entries = re.split(r"(?m)^\$ ", transcript)
    if before:
        raise ValueError(f"The console in line {line} does not start with a command.")
    # A backslash continues a command on the next line.
    pairs = [re.split(r"(?<!\\)\n", entry, maxsplit=1) for entry in entries]
    return [Example(line, "console", command, output=output) for command, output in pairs]


def matches(expected, printed):
    def trimmed(text):
        return "\n".join(line.rstrip() for line in text.strip().splitlines())

    pattern = ".*".join(re.escape(part.strip("\n")) for part in trimmed(expected).split("..."))
    return re.fullmatch(pattern, trimmed(printed), re.DOTALL) is not None


def save_program(page, name, folder):
    """For tests that do more with a guide's program than the guide does."""
    [code] = [example.code for example in examples_in((PROJECT / page).read_text()) if example.name == name]
    (folder / name).write_text(code)
    return folder / name
