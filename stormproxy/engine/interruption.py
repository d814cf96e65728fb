"""Ctrl-C, or an error in one task, ends a run in good order."""

import asyncio
import signal
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import asynccontextmanager
from typing import Any


async def unless_interrupted(coroutine: Coroutine[Any, Any, None]) -> bool:
    """Whether the work finished. A second signal is ignored, since it would cut the cleaning up short."""
    loop, work = asyncio.get_running_loop(), asyncio.create_task(coroutine)
    signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    for number in signals:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            loop.add_signal_handler(number, lambda: work.cancelling() or work.cancel())
    try:
        await asyncio.wait([work])
    finally:
        for number in signals:
            loop.remove_signal_handler(number)
    if not work.cancelled():
        work.result()
    return not work.cancelled()


@asynccontextmanager
async def together() -> AsyncIterator[asyncio.TaskGroup]:
    """A task group whose first error comes out as itself."""
    try:
        async with asyncio.TaskGroup() as tasks:
            yield tasks
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


async def gather[T](work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Unlike asyncio's, it cancels the others when one fails."""
    async with together() as tasks:
        started = [tasks.create_task(each) for each in work]
    return [task.result() for task in started]
