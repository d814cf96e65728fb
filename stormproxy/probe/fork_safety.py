"""Watches imports for anything that a forked process would lack, or must not share with the others."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Callable, Collection, Iterator
from types import CodeType
from typing import Any, NoReturn

from .leading_imports import is_installed

_PROBE = os.path.dirname(__file__)
_EFFECTS = (
    "socket.connect",
    "socket.getaddrinfo",
    "socket.gethostbyname",
    "socket.sendto",
    "sqlite3.connect",
    "tempfile.mkdtemp",
)


class _WatchedArguments(list[str]):
    """Stands in for a `sys.argv` in which some words are filled in only in the forks."""

    on_read: Callable[[], None]

    def __getitem__(self, place: Any) -> Any:
        found = super().__getitem__(place)
        if _is_unfinished(found if isinstance(found, list) else [found]):
            self.on_read()
        return found

    def __iter__(self) -> Iterator[str]:
        words: list[str] = self[:]
        return iter(words)


def _is_unfinished(words: list[str]) -> bool:
    # Python has "-m" in the first place until it has found the module.
    return any(word == "-m" or "{prompt}" in word or "{port}" in word for word in words)


class ImportWatch:
    """`give_up` is called with the reason. Where it can be, that is before the import has had its effect."""

    def __init__(self, varying: Collection[str], control: int, give_up: Callable[[str], NoReturn]) -> None:
        self._statement: object = None
        """The import that is running. It bears the name of the user's file."""
        self._varying = set(varying)
        self._descriptors = {0, 1, 2, control}
        self._give_up = give_up
        environ: Any = type(os.environ)
        self._environ, self._read = environ, environ.__getitem__

        def read(environment: object, name: str | bytes) -> Any:
            self._check_variable(name)
            return self._read(environment, name)

        environ.__getitem__ = read

    def run(self, statement: CodeType) -> None:
        """Runs one import."""
        self._statement, real, words, stand_in = statement, sys.argv, list(sys.argv), None
        if _is_unfinished(words):
            sys.argv = _WatchedArguments(words)
            sys.argv.on_read = lambda: self._give_up("reads the command line")
            stand_in = weakref.ref(sys.argv)
        exec(statement, {"__name__": "__main__"})
        is_changed, sys.argv = sys.argv != words, real
        if is_changed or (stand_in and stand_in() is not None):
            self._give_up("changes or keeps the command line")
        self.check_what_is_left()

    def stop(self) -> None:
        self._environ.__getitem__ = self._read

    def audit(self, event: str, details: tuple[Any, ...]) -> None:
        if event in _EFFECTS:
            self._give_up(event)
        elif event in ("os.putenv", "os.unsetenv"):
            self._check_variable(details[0])
        elif event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR) and not isinstance(details[0], int):
            if (path := os.fsdecode(details[0])) != os.devnull and ".pyc" not in os.path.basename(path):
                self._give_up(f"writes {path}")
        elif event == "exec" and details[0] is not self._statement:
            path = getattr(details[0], "co_filename", "")
            if not (is_installed(path) or path.startswith(_PROBE)) and os.path.isfile(path):
                self._give_up(f"runs {path}")

    def check_what_is_left(self) -> None:
        # Some libraries, such as OpenBLAS, end their threads before a fork and start them again when needed.
        if len(os.listdir("/proc/self/task")) > 1:
            os.waitpid(os.fork() or os._exit(0), 0)
        if len(os.listdir("/proc/self/task")) > 1:
            self._give_up("leaves a thread")
        for name in os.listdir("/proc/self/fd"):
            if int(name) not in self._descriptors and os.path.lexists(f"/proc/self/fd/{name}"):
                self._give_up("leaves a file or a socket open")
        with open("/proc/self/maps", "rb") as mappings:
            if any(line.split()[1] == b"rw-s" for line in mappings):
                self._give_up("leaves shared memory")
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return
        self._give_up("leaves a process")

    def _check_variable(self, name: str | bytes) -> None:
        if os.fsdecode(name) in self._varying:
            self._give_up(f"uses {os.fsdecode(name)}")
