"""Imports an agent's libraries once, and then forks a fresh process for each of its starts.

The server is the agent's own command, held just before Python would run the program. Each fork goes on from
there, so the user's code runs anew in each, and never in the server.

Over its socket the server first sends one line of JSON. For each start it then receives a byte with descriptors:
a supervisor's socket, standard input, output and error, and any one more that the program is to inherit.
"""

from __future__ import annotations

import gc
import itertools
import json
import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType
from typing import Any, NoReturn

from . import hooks, leading_imports, supervisor
from .fork_safety import ImportWatch

VARIABLE = "STORMPROXY_FORK_SERVER"
_STARTS = ("cpython.run_file", "cpython.run_module", "cpython.run_command")


def install() -> None:
    server = _Server(json.loads(os.environ.pop(VARIABLE)))

    # An audit hook cannot be removed, so in the forks it must cost next to nothing.
    def audit(event: str, details: tuple[Any, ...]) -> None:
        if server.is_loading:
            server.audit(event, details)

    sys.addaudithook(audit)


class _Server:
    def __init__(self, plan: dict[str, Any]) -> None:
        self.is_loading = True
        self._plan = plan
        self._imports = 0
        self._control = socket.socket(fileno=plan["socket"])
        self._control.set_inheritable(False)
        # The supervisor gives the command a group of its own. A wrapper's work would be missing from the forks.
        if os.getpid() != os.getpgrp():
            self._give_up("runs under a wrapper")
        self._watch = ImportWatch(plan["varying"], plan["socket"], self._give_up)

    def audit(self, event: str, details: tuple[Any, ...]) -> None:
        if event not in _STARTS:
            self._watch.audit(event, details)
            return
        try:
            self._load(event, details[0])
        except BaseException as error:
            self._give_up(type(error).__name__)
        self._watch.stop()
        self.is_loading = False
        try:
            self._serve()
        except BaseException:
            os._exit(1)

    def _load(self, event: str, program: str) -> None:
        main, began, arguments = vars(sys.modules["__main__"]), time.process_time(), list(sys.argv)
        if event != "cpython.run_command":
            # Some libraries take a `__main__` with no file for an interactive session.
            main["__file__"] = program
        elif self._plan.get("target"):
            # The worker has taken its own arguments away by the time that it imports the agent.
            sys.argv[:] = arguments[1:2]
        self._watch.check_what_is_left()
        for statement in itertools.islice(self._statements(event, program), self._plan["most"]):
            self._watch.run(statement)
            self._imports += 1
        main.pop("__file__", None)
        sys.argv[:] = arguments
        # Otherwise the first collection in each fork would copy all the memory that they share.
        gc.freeze()
        self._tell(seconds=time.process_time() - began)

    def _statements(self, event: str, program: str) -> Iterator[CodeType]:
        if event == "cpython.run_file":
            return leading_imports.of_script(program)
        if event == "cpython.run_module":
            return leading_imports.of_module(program, as_main=True)
        if not self._plan.get("target"):
            return iter(())
        from .worker import add_paths, module_of

        add_paths(self._plan["paths"])
        return leading_imports.of_module(module_of(self._plan["target"]), as_main=False)

    def _tell(self, **fields: object) -> None:
        self._control.sendall(json.dumps({"imports": self._imports, **fields}).encode() + b"\n")

    def _give_up(self, why: str) -> NoReturn:
        try:
            self._tell(problem=why)
        finally:
            os._exit(0)

    def _serve(self) -> None:
        """Returns only in a process that is to be the agent."""
        while descriptors := socket.recv_fds(self._control, 1, 5)[1]:
            if not os.fork():
                self._control.close()
                self._supervise(*descriptors)
                return
            for descriptor in descriptors:
                os.close(descriptor)
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
        os._exit(0)

    def _supervise(self, connection: int, *descriptors: int) -> None:
        """Returns only in its own child, which is the agent."""
        os.setsid()
        command, environment, shared, _ = supervisor.take_charge(connection)
        if pid := os.fork():
            # Both set the group, since either may run first.
            with suppress(OSError):
                os.setpgid(pid, pid)
            for descriptor in descriptors:
                os.close(descriptor)
            supervisor.watch(pid, connection)
            os._exit(0)
        os.setpgid(0, 0)
        os.close(connection)
        for given, wanted in zip(descriptors, (0, 1, 2, *shared)):
            if given != wanted:
                os.dup2(given, wanted)
                os.close(given)
        if count := len(sys.argv) - 1:
            sys.argv[-count:] = getattr(sys, "orig_argv", [])[-count:] = command[-count:]
        os.environ.update({name: environment[name] for name in self._plan["varying"]})
        hooks.install(os.environ)
        # Python seeds `random` anew in a fork, but NumPy would draw the same numbers in each.
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()
