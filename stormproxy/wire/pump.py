"""Runs a chain of async generators without an event loop.

Faults are async generators so that they read from top to bottom. They can await only two things, the
backend's next step and a pause, and both are handed to whoever turns the pump. So a fault never sleeps.
"""

import sys
import types
from collections.abc import Generator, Iterable
from typing import Any

from stormproxy.wire.messages import Step, Steps, Wait


@types.coroutine
def pause(seconds: float) -> Generator[Wait]:
    yield Wait(seconds)


@types.coroutine
def wait_for_backend() -> Generator[None]:
    """Suspend the fault until the backend has sent more."""
    yield None


async def play(steps: Iterable[Step]) -> Steps:
    for step in steps:
        yield step


class Pump:
    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._pending: Generator[Any, None, Step] | None = None

    def turn(self) -> Step | Wait | None:
        """Returns the next step, a Wait to observe first, or None if more must come from the backend first."""
        # The event loop's hooks are turned off, or the loop would track our generators and fail to close them.
        hooks = sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(None, None)
        try:
            if self._pending is None:
                self._pending = anext(self._steps).__await__()
            signal: Wait | None = self._pending.send(None)
        except StopIteration as done:
            self._pending = None
            step: Step = done.value
            return step
        finally:
            sys.set_asyncgen_hooks(*hooks)
        return signal
