"""The set-up script, and the docs that must follow the code."""

import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*.md")]


def find_python(home):
    command = [shutil.which("sh"), ROOT / "scripts/find_python.sh"]
    return subprocess.run(command, env={"HOME": str(home), "PATH": str(home)}, capture_output=True, text=True)


def test_python_is_found_under_pyenv(tmp_path):
    python = tmp_path / ".pyenv/versions/3.12.9/bin/python3"
    python.parent.mkdir(parents=True)
    python.symlink_to(Path(sys.executable).resolve())
    assert find_python(tmp_path).stdout.strip() == str(python)


def test_missing_python_is_explained(tmp_path):
    (tmp_path / "cat").symlink_to(shutil.which("cat"))
    done = find_python(tmp_path)
    assert (done.returncode, "pyenv install 3.12" in done.stderr) == (1, True)


def test_generated_docs_are_current():
    for path, text in runpy.run_path(str(ROOT / "scripts/generate_docs.py"))["generated"]().items():
        assert path.read_text() == text, f"{path.name} is out of date; run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
