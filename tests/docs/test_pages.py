"""Every example in the manual runs.

A page's `python` and `sh` blocks run in order in one empty folder, the Python blocks in one namespace. What cannot
run in a test is fenced as `text` or `console`.
"""

import re
import shlex
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from cli.running import run
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
NOT_RUN = {"text", "console", "json", "toml", "yaml", "csv"}
NEEDS_A_SHELL = re.compile(r"[|&;<>$`*?~(){}\[\]]")


def fenced_blocks(page):
    return [token for token in MarkdownIt().parse(page.read_text(encoding="utf-8")) if token.type == "fence"]


def run_shell(script):
    """Plain `covey` commands run in this process, which saves seconds of imports for each."""
    assert "pip install" not in script, "a test must not change its environment: fence this as console"
    commands = re.split(r"\n|&&", re.sub(r"(^|\s)#.*", "", script.replace("\\\n", " ")))
    commands = [command.strip() for command in commands if command.strip()]
    if all(command.startswith("covey ") and not NEEDS_A_SHELL.search(command) for command in commands):
        with warnings.catch_warnings(action="default"):
            for command in commands:
                run(shlex.split(command)[1:])
    elif shutil.which("bash") is None:
        pytest.skip("this page's examples need bash")
    else:
        # -e overlooks a failure on the left of &&, so those become lines of their own.
        lines = script.replace(" && ", "\n")
        subprocess.run(["bash", "-euxo", "pipefail", "-c", lines], check=True, stdin=subprocess.DEVNULL, timeout=300)


def run_page(page):
    namespace = {"__name__": "__main__"}
    run_by_ci = (ROOT / ".ci" / "run").read_text(encoding="utf-8")
    for block in fenced_blocks(page):
        line, language = block.map[0] + 1, block.info.partition(" ")[0]
        if language == "python":
            exec(compile("\n" * line + block.content, page, "exec"), namespace)  # tracebacks show the page's lines
        elif language == "sh":
            if not (".venv" in block.content and block.content.strip() in run_by_ci):
                run_shell(block.content)
        else:
            assert language in NOT_RUN, f"{page.name}:{line}: fence it as python or sh to run it, or as text or console"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_page(page, empty_folder):
    if sys.platform == "darwin" and "import faiss" in page.read_text(encoding="utf-8"):
        pytest.importorskip("faiss")
    run_page(page)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("```python\nx = 0\n```\n\n- so:\n\n  ```python\n  1 / x\n  ```\n", ZeroDivisionError),
        ("```sh\ncovey fit missing.csv  # a comment\n```\n", AssertionError),
        ("```sh\nfalse && true\ntrue\n```\n", subprocess.CalledProcessError),
        ("```\ncovey --version\n```\n", AssertionError),
    ],
    ids=["python", "command", "shell", "no language"],
)
def test_a_broken_example_fails(text, error, empty_folder):
    page = empty_folder / "page.md"
    page.write_text(text, encoding="utf-8")
    with pytest.raises(error):
        run_page(page)
