"""Runs the examples on a page of the manual, in order, in the working folder."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from common import REPO

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (REPO / "docs").glob("*.md"))]
NEEDS_SERVERS = "docs/integrations.md"


def copy_examples(folder):
    """A page may name a file as from within examples/ or as from the repository's root."""
    shutil.copytree(REPO / "examples", folder, dirs_exist_ok=True)
    shutil.copytree(REPO / "examples", folder / "examples")


def blocks(page):
    """The language and the text of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", (REPO / page).read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def shell(command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "env": {**os.environ, "PATH": path}}
    return subprocess.run(["sh", "-ec", command], encoding="utf-8", **options)


def run_block(language, code, namespace):
    if language == "python":
        exec(code, namespace)
    elif language == "diff":
        exec("\n".join(re.findall(r"^\+(.*)", code, re.MULTILINE)), namespace)
    elif language == "console":
        sessions = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", code, re.MULTILINE)
        assert sessions
        for command, shown in sessions:
            assert shell(command).stdout == shown, command
    elif language == "sh":
        # These build the package and run these very tests, as .ci/run does. Here, each target need only exist.
        code = re.sub(r"^make ", f"make --dry-run -C '{REPO}' ", code, flags=re.MULTILINE)
        code = re.sub(r"^(cdm-jsonl check .*)", r"\1 || test $? = 1", code, flags=re.MULTILINE)  # it finds bad lines
        done = shell(re.sub(r"^micromamba .*", "", code, flags=re.MULTILINE))
        assert done.returncode == 0, done.stdout
    else:
        assert language == "text", f"no way to run a block of {language!r}"
