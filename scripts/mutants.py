"""Mutation testing of the history and the checks: makes one small change at a time, and sees if a test fails.

The changes are mutmut's. Its runner is not used, because it skips decorated functions, as every check and
property is, and it starts pytest anew for each mutant. Here the tests are collected once, and each mutant
replaces one function's code in a forked process. So only the bodies of functions and methods are mutated:
constants and regular expressions at the top of a module, class attributes and default arguments are not.
"""

import argparse
import ast
import gc
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from operator import eq
from pathlib import Path
from types import CodeType, FunctionType

import coverage
import libcst
import pytest
from libcst.metadata import CodeRange, MetadataWrapper, PositionProvider
from mutmut.mutation.mutators import mutation_operators

PACKAGES = ("stormproxy/history", "stormproxy/checks")
TESTS = ("tests/history", "tests/checks")
# These modules and tests need the embedding model, which must be downloaded and is slow to load.
MODEL_MODULES = ("embeddings.py", "meaning.py")
WITHOUT_MODEL_TESTS = "not real_model and not missing_extra_or_model"
LOWEST_PERCENT = 85
CPU_SECONDS_PER_MUTANT = 10
SURVIVED, KILLED = 0, 10

OPERATORS = [
    # One change to each string is enough, so those to its letter case are left out.
    *(
        (kind, change)
        for kind, name, change in mutation_operators
        if name not in ("string.lower", "string.upper")
    ),
    # mutmut never removes one side of an `and` or an `or`, which is how a condition goes missing.
    (libcst.BooleanOperation, lambda node: (node.left, node.right)),
]


@dataclass
class Mutant:
    path: Path
    function: str
    """Its qualified name."""
    line: int
    statement_lines: range
    change: str
    source: str
    """The whole module, with the change made."""


def functions_in(body, prefix="") -> Iterator[tuple[str, libcst.FunctionDef]]:
    for node in body:
        if isinstance(node, libcst.FunctionDef):
            yield prefix + node.name.value, node
        elif isinstance(node, libcst.ClassDef):
            yield from functions_in(node.body.body, f"{prefix}{node.name.value}.")


def changes_in(node: libcst.CSTNode) -> Iterator[tuple[libcst.CSTNode, libcst.CSTNode]]:
    for kind, change in OPERATORS:
        if isinstance(node, kind):
            yield from ((node, changed) for changed in change(node))
    for child in node.children:
        if not isinstance(child, libcst.Annotation):
            yield from changes_in(child)


def split_at(source: str, span: CodeRange) -> tuple[str, str, str]:
    lines = source.split("\n")
    start, end = (
        sum(len(line) + 1 for line in lines[: at.line - 1]) + at.column for at in (span.start, span.end)
    )
    return source[:start], source[start:end], source[end:]


def describe(old: str, new: str) -> str:
    """Shows the words that differ, with a few on each side, since a change may be one argument of a long call."""
    before, after = old.split(), new.split()
    same_start = max(0, sum(takewhile(bool, map(eq, before, after))) - 3)
    same_end = max(0, sum(takewhile(bool, map(eq, before[::-1], after[::-1]))) - 3)
    return "  ->  ".join(" ".join(words[same_start : len(words) - same_end]) for words in (before, after))


def mutants_of(path: Path) -> Iterator[Mutant]:
    source = path.read_text(encoding="utf-8")
    wrapper = MetadataWrapper(libcst.parse_module(source))
    spans = wrapper.resolve(PositionProvider)
    statements = [
        range(node.lineno, node.end_lineno + 1)
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.stmt)
    ]
    for name, function in functions_in(wrapper.module.body):
        for node, changed in changes_in(function.body):
            line, new = spans[node].start.line, wrapper.module.code_for_node(changed)
            before, old, after = split_at(source, spans[node])
            statement = min((lines for lines in statements if line in lines), key=len)
            yield Mutant(path, name, line, statement, describe(old, new), before + new + after)


def code_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_in(constant)


class Runner:
    """A pytest plugin that takes the place of pytest's own loop over the tests."""

    def __init__(self, paths: list[Path], jobs: int) -> None:
        self.files, self.jobs = {str(path.resolve()) for path in paths}, jobs
        self.mutants = [mutant for path in paths for mutant in mutants_of(path)]
        self.survivors: set[int] = set()
        self.running_test: int | None = None
        """Set only in a forked process."""

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self.tests = session.items
        self.functions = {
            (each.__code__.co_filename, each.__code__.co_qualname): each
            for each in gc.get_objects()
            if type(each) is FunctionType and each.__code__.co_filename in self.files
        }
        self.measure_coverage()
        # A test that fails the second time it is run would seem to kill every mutant that it covers.
        for number in range(len(self.tests)):
            self.run_test(number)
        if not session.testsfailed:
            self.run_mutants()
        return True

    def pytest_runtest_makereport(self, call: pytest.CallInfo) -> None:
        if (
            self.running_test is not None
            and call.excinfo
            and not call.excinfo.errisinstance(pytest.skip.Exception)
        ):
            self.last_kills[self.running_test] = time.monotonic()
            os._exit(KILLED)

    def run_test(self, number: int) -> None:
        # A cached result would hide the function from coverage, and its mutants from the tests.
        for module in {each.__module__ for each in self.functions.values()}:
            for value in vars(sys.modules[module]).values():
                if hasattr(value, "cache_clear"):
                    value.cache_clear()
        test = self.tests[number]
        # With the session as the next item, the session's fixtures are set up only once.
        test.ihook.pytest_runtest_protocol(item=test, nextitem=test.session)

    def measure_coverage(self) -> None:
        tracer = coverage.Coverage(data_file=None, include=list(self.files), config_file=False)
        with tracer.collect():
            for number in range(len(self.tests)):
                tracer.switch_context(str(number))
                self.run_test(number)
        self.tests_by_line = {file: tracer.get_data().contexts_by_lineno(file) for file in self.files}

    def run_mutants(self) -> None:
        self.last_kills = multiprocessing.RawArray("d", len(self.tests))
        gc.freeze()
        running: dict[int, int] = {}
        for number, mutant in enumerate(self.mutants):
            if (process := os.fork()) == 0:
                try:
                    self.run_mutant(mutant)
                except BaseException as error:
                    print(f"\n{error!r}", file=sys.stderr, flush=True)
                os._exit(1)
            running[process] = number
            while len(running) >= (1 if mutant is self.mutants[-1] else self.jobs):
                process, status = os.wait()
                self.note(running.pop(process), os.waitstatus_to_exitcode(status))

    def note(self, number: int, status: int) -> None:
        if status == SURVIVED:
            self.survivors.add(number)
        elif status not in (KILLED, -signal.SIGPROF):
            mutant = self.mutants[number]
            pytest.exit(f"could not try {mutant.path}:{mutant.line}: {mutant.change}", returncode=2)

    def run_mutant(self, mutant: Mutant) -> None:
        """Ends the process, with a status that says what became of the mutant."""
        # The signal ends a mutant that loops for ever. It counts CPU time, so a busy machine kills no mutant.
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS_PER_MUTANT)
        sys.stdout.flush()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        file = str(mutant.path.resolve())
        covering = {
            int(test) for line in mutant.statement_lines for test in self.tests_by_line[file].get(line, ())
        }
        if covering:
            self.functions[file, mutant.function].__code__ = next(
                code
                for code in code_in(compile(mutant.source, file, "exec"))
                if code.co_qualname == mutant.function
            )
        # The test that killed the last mutant is the likeliest to kill the next.
        for number in sorted(covering, key=lambda number: (-self.last_kills[number], number)):
            self.running_test = number
            self.run_test(number)
        os._exit(SURVIVED)


def report(mutants: list[Mutant], survivors: set[int]) -> bool:
    """Returns whether enough mutants were killed in every package."""
    for number in sorted(survivors):
        print(f"{mutants[number].path}:{mutants[number].line}: survived: {mutants[number].change}")
    print()
    is_enough = True
    for path in (*dict.fromkeys(mutant.path for mutant in mutants), *PACKAGES):
        if own := {number for number, mutant in enumerate(mutants) if mutant.path.is_relative_to(path)}:
            killed = len(own - survivors)
            percent = 100 * killed / len(own)
            is_low = path in PACKAGES and percent < LOWEST_PERCENT
            note = f", which is under {LOWEST_PERCENT}%" if is_low else ""
            print(f"{path!s:45} {killed:4} of {len(own):4} killed, {percent:5.1f}%{note}")
            is_enough = is_enough and not is_low
    return is_enough


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", help="mutate only the files with one of these in their path")
    parser.add_argument("--jobs", type=int, default=1, help="how many mutants to try at once (default: 1)")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="try only every Nth mutant")
    options = parser.parse_args()
    os.chdir(Path(__file__).parent.parent)
    paths = [
        path
        for package in PACKAGES
        for path in sorted(Path(package).rglob("*.py"))
        if path.name not in MODEL_MODULES and any(part in str(path) for part in options.modules or [""])
    ]
    runner = Runner(paths, max(1, options.jobs))
    runner.mutants = runner.mutants[:: max(1, options.every)]
    if not runner.mutants:
        parser.error(
            f"nothing to mutate in {' or '.join(PACKAGES)} has {' or '.join(options.modules)} in its path"
        )
    print(
        f"Running the tests twice as they are, and then with each of {len(runner.mutants)} mutants.",
        flush=True,
    )
    # Other plugins only slow each test down.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    quick = ["-qq", "--assert=plain", "--capture=sys", "--disable-warnings", "-p", "no:cacheprovider"]
    if status := pytest.main([*TESTS, "-k", WITHOUT_MODEL_TESTS, *quick], plugins=[runner]):
        return status
    return 0 if report(runner.mutants, runner.survivors) else 1


if __name__ == "__main__":
    sys.exit(main())
