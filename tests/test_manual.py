"""Every example in the README, the docs and the docstrings runs, and every link between pages leads somewhere."""

import doctest
import importlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest
from click.testing import CliRunner

from fitline.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = [path for path in sorted((ROOT / "src").rglob("*.py")) if ">>> " in path.read_text("utf-8")]
# A block of code, and the block of its output if one comes straight after it.
EXAMPLE = re.compile(
    r"^```(python|console)\n(.*?)^```\n(?:\n```(?:text)?\n(.*?)^```)?", re.MULTILINE | re.DOTALL
)


def run_in_shell(command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "FITLINE_JIT": "auto"}
    done = subprocess.run(command, shell=True, env=environment, capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr) == (0, ""), command
    return done.stdout


def run_here(command):
    """Starting Python takes longer than most examples, so only what needs a shell gets one."""
    feed, _, last = command.rpartition("| fitline ")
    last = f"fitline {last}" if feed else command
    unquoted = re.sub(r"'[^']*'|\"[^\"$`]*\"", "", last)
    if not last.startswith("fitline ") or re.search(r"[|&;<>*?$`(~]", unquoted):
        return run_in_shell(command)
    words = shlex.split(last, comments=True)[1:]
    done = CliRunner().invoke(main, words, input=feed and run_in_shell(feed), catch_exceptions=False)
    assert (done.exit_code, done.stderr) == (0, ""), command
    return done.stdout


def assert_shows(printed, shown):
    """The manual may leave lines out, and mark the gap with `...`."""
    missing = {line.rstrip() for line in shown} - {line.rstrip() for line in printed.splitlines()} - {"..."}
    assert not missing, printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples(page, tmp_path, monkeypatch, capsys):
    matplotlib.use("agg")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    run = run_in_shell if page.name == "README.md" else run_here
    names = {}
    for language, block, output in EXAMPLE.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
            assert_shows(capsys.readouterr().out, output.splitlines())
        else:
            for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
                command, *shown = step.splitlines()
                assert_shows(run(command), shown)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_a_pages_links(page):
    text = page.read_text("utf-8")
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), flags=re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda path: path.stem)
def test_a_modules_docstrings(path):
    module = importlib.import_module(".".join(path.relative_to(ROOT / "src").with_suffix("").parts))
    failed, attempted = doctest.testmod(module)
    assert attempted > failed == 0
