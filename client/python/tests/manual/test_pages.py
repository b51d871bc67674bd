"""Every example of the README and the manual runs as it is printed. `-k guides/sweep.md` picks a page.

A program in judges/, named after a page, then checks the page's files with h5py or netCDF4. Its input is what the
examples have printed.
"""

import re
import subprocess
from pathlib import Path

import pytest
from installation import PATIENCE_SECONDS
from newcomer import Newcomer, install_package, link_tools
from pages import PAGES, Example, examples_in, matches
from support import PROJECT, assert_sound, wait_until

JUDGES = Path(__file__).parent / "judges"
PAGES_WITH_BLOCKS = [page for page in PAGES if re.search("```|~~~", (PROJECT / page).read_text())]


def judge_of(page):
    return JUDGES / f"{re.sub('[/-]', '_', page.removeprefix('docs/').removesuffix('.md').lower())}.py"


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    return link_tools(tmp_path_factory.mktemp("tools"))


@pytest.fixture(scope="module")
def node_modules(tmp_path_factory):
    return install_package(tmp_path_factory.mktemp("npm"))


@pytest.mark.parametrize("page", PAGES_WITH_BLOCKS)
def test_a_page(page, installed, tools, tmp_path, request):
    examples = examples_in((PROJECT / page).read_text())
    needs_node = any(
        each.kind in ("js", "ts") or re.search(r"\b(node|npx) |node_modules", each.code) for each in examples
    )
    package = request.getfixturevalue("node_modules") if needs_node else None
    with Newcomer(tmp_path, installed, tools, package) as newcomer:
        printed = "".join(newcomer.follow(example) for example in examples)
        wait_until(lambda: not list(tmp_path.glob("**/*.coord")))
    if judge_of(page).exists():
        for path in tmp_path.iterdir():
            if path.suffix in (".h5", ".nc", ".nxs"):
                assert_sound(path)
        judge = [installed.python, judge_of(page)]
        options = {"env": installed.variables, "timeout": PATIENCE_SECONDS}
        subprocess.run(judge, cwd=tmp_path, input=printed, text=True, check=True, **options)


def test_each_judge_has_its_page():
    assert set(JUDGES.glob("*.py")) <= set(map(judge_of, PAGES_WITH_BLOCKS))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("```\nls\n```\n", "unknown kind"),
        ("```bash\nls\n```\n", "unknown kind"),
        ("```js not-run\nimport 'a';\n```\n", "unknown kind"),
        ("```sh\nls\n```\n```python\nf.close()\n```\n", "follows no python"),
        ("```python\n# a.py\n```\n```text\npython a.py\n```\n", "No later example"),
        ("```output\n1\n```\n", "follows no program"),
        ("```console\nls\n```\n", "does not start with a command"),
        ("~~~sh\nls\n~~~\n", "not understood"),
    ],
)
def test_a_block_that_would_go_untested_is_refused(text, reason):
    with pytest.raises(ValueError, match=reason):
        examples_in(text)


@pytest.mark.parametrize(
    "example",
    [
        Example(1, "sh", "false | cat\ntrue"),
        Example(1, "sh", "node --version"),
        Example(1, "python", "print(2)", output="1\n"),
        Example(1, "console", "false", output=""),
        Example(1, "console", "echo a; echo b >&2", output="a\n"),
    ],
)
def test_a_wrong_example_fails(example, installed, tools, tmp_path):
    with Newcomer(tmp_path, installed, tools, None) as newcomer, pytest.raises(AssertionError):
        newcomer.follow(example)


def test_dots_stand_for_anything():
    assert matches("a ... d\n...\nz\n", "a b c d\nz\n")
    assert not matches("a ... d\n", "a b c d\nz\n")
