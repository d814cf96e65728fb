"""Watches imports for anything that a forked process would lack, or must not share with the others."""

from __future__ import annotations

import os
import sys
import traceback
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
_USES = "getattribute bool len eq ne lt gt hash str repr format int float add radd mod contains iter getitem fspath"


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


def _withheld(on_use: Callable[..., NoReturn]) -> object:
    """Stands in for a variable's value. Many libraries, such as tqdm, go through all variables to use a few."""
    return type("Withheld", (), {f"__{name}__": on_use for name in _USES.split()})()


class ImportWatch:
    """`give_up` is called with the reason. Where it can be, that is before the import has had its effect."""

    def __init__(self, varying: Collection[str], control: int, give_up: Callable[[str], NoReturn]) -> None:
        self._statement: object = None
        """The import that is running. It bears the name of the user's file."""
        self._varying = set(varying)
        self._descriptors = {0, 1, 2, control}
        self._give_up = give_up
        self._withheld: list[weakref.ref[object]] = []
        environ: Any = type(os.environ)
        self._environ, self._read = environ, environ.__getitem__

        def read(environment: object, name: str | bytes) -> Any:
            if os.fsdecode(name) not in self._varying:
                return self._read(environment, name)
            value = _withheld(lambda *_: give_up(f"uses {os.fsdecode(name)}"))
            self._withheld.append(weakref.ref(value))
            return value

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
        if any(each() is not None for each in self._withheld):
            self._give_up("keeps a variable that differs between starts")
        self.check_what_is_left()

    def stop(self) -> None:
        self._environ.__getitem__ = self._read

    def audit(self, event: str, details: tuple[Any, ...]) -> None:
        if event in _EFFECTS:
            self._give_up(event)
        elif event in ("os.putenv", "os.unsetenv") and os.fsdecode(details[0]) in self._varying:
            self._give_up(f"changes {os.fsdecode(details[0])}")
        elif event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR) and not isinstance(details[0], int):
            path = os.fsdecode(details[0])
            if path != os.devnull and ".pyc" not in os.path.basename(path) and not _is_finding_tempdir():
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


def _is_finding_tempdir() -> bool:
    """`tempfile.gettempdir` tries its folder with a file, which it removes at once."""
    return any(
        frame.f_code.co_name == "_get_default_tempdir" for frame, _ in traceback.walk_stack(sys._getframe())
    )
