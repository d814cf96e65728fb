"""Follows docs/tutorial.md as a reader would, in one shell, in an empty folder beside a clone.

The words around a code block say what to do with it:

- A block after "Save ... as `NAME`:" is that file, and a `diff` after "Change `NAME`:" is an edit to it.
- Each line of an `sh` block must succeed, unless the words after it say that the last "exits with status N".
- If those words say "Ctrl-C", the command is a server, and the URL that it prints must answer.
- Each line of a `text` block must be in the last command's output. "…" stands for any text.

`pip` runs uv, which builds and installs the same wheel in a fraction of the time.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import suppress
from pathlib import Path

import yaml

ROOT = Path(__file__).absolute().parent.parent
PAGE = ROOT / "docs/tutorial.md"
SKIPPED = "The tutorial's test skips the next block"
END = "End of the command, with status "


class Shell:
    def __init__(self, folder, variables):
        self.process = subprocess.Popen(
            ["bash"],
            cwd=folder,
            env=variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def send(self, command):
        print(f"{{ {command}\n}} </dev/null; printf '\\n{END}%s\\n' $?", file=self.process.stdin, flush=True)

    def read_until(self, pattern):
        output = ""
        for line in self.process.stdout:
            if found := re.search(pattern, line):
                return output, found
            output += line
            if line.startswith(END):
                break
        sys.exit(f"{output}\nThe output ended without '{pattern}'.")

    def run(self, command, status=0):
        self.send(command)
        output, found = self.read_until(rf"^{END}(\d+)")
        if int(found[1]) != status:
            sys.exit(f"{output}\n`{command}` should exit with status {status}, and it gave {found[1]}.")
        return output

    def visit(self, command):
        self.send(f"sh -c {shlex.quote(f'echo process $$; exec {command}')}")
        process = int(self.read_until(r"^process (\d+)")[1][1])
        url = self.read_until(r"http://127\.0\.0\.1:\S+")[1][0]
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).close()
        os.kill(process, signal.SIGINT)
        self.read_until(f"^{END}")

    def path(self, name):
        return Path(self.run("pwd").strip(), name)

    def close(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGTERM)
        self.process.wait()


def edit(path, diff):
    old, new = ("".join(line[1:] for line in diff.splitlines(True) if line[0] != other) for other in "+-")
    if path.read_text().count(old) != 1:
        sys.exit(f"{path.name} does not hold these lines exactly once:\n{old}")
    path.write_text(path.read_text().replace(old, new))


def find_quotes(quotes, output):
    for quote in quotes.splitlines():
        pattern = ".*".join(re.escape(" ".join(part.split())) for part in quote.split("…"))
        if not re.search(pattern, " ".join(output.split())):
            sys.exit(f"{output}\nThe page quotes this, which was not printed: {quote}")


def follow(page, shell):
    parts = re.split(r"^```(\w+)\n(.*?)^```$", page, flags=re.DOTALL | re.MULTILINE)
    prose = [" ".join(words.split()) for words in parts[::3]]
    output = ""
    for before, language, block, after in zip(prose, parts[1::3], parts[2::3], prose[1:], strict=False):
        if SKIPPED in before:
            continue
        if language == "text":
            find_quotes(block, output)
        elif language == "sh":
            print(block, end="", flush=True)
            *first, last = block.splitlines()
            for command in first:
                shell.run(command)
            if "Ctrl-C" in after:
                shell.visit(last)
            else:
                stated = re.search(r"exits with status (\d+)", after)
                output = shell.run(last, int(stated[1]) if stated else 0)
        elif not (named := re.search(r"(?:[Ss]ave \w+ as|Change) `(\S+)`:$", before)):
            sys.exit(f"The page does not say what to do with this block:\n{block}")
        elif language == "diff":
            edit(shell.path(named[1]), block)
        else:
            path = shell.path(named[1])
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(block)


def run_workflow(shell):
    """Runs the last step of the page's CI job with that job's variables alone, once the stand-ins have stopped."""
    (job,) = yaml.safe_load(shell.path(".github/workflows/agent.yml").read_text())["jobs"].values()
    variables = shlex.join(f"{name}={value}" for name, value in job["env"].items())
    command = f'env -i PATH="$PATH" HOME="$XDG_STATE_HOME" {variables} {job["steps"][-1]["run"]}'
    print(command, flush=True)
    shell.run("wait")
    shell.run(command)


def main():
    ours = re.compile(r"STORMPROXY|OPENAI|LANGSMITH|LANGCHAIN|^UV_PYTHON$|^PYTHON|^VIRTUAL_ENV$")
    variables = {name: value for name, value in os.environ.items() if not ours.search(name)}
    programs = Path(sys.executable).parent
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "stormproxy").symlink_to(ROOT)
        shell = Shell(folder, variables | {"XDG_STATE_HOME": f"{folder}/state"})
        try:
            shell.run(
                f'pip() {{ {shlex.quote(str(programs / "uv"))} pip "$@" --refresh-package stormproxy; }}'
            )
            follow(PAGE.read_text(), shell)
            run_workflow(shell)
        finally:
            shell.close()
    print("The tutorial works.")


if __name__ == "__main__":
    main()
