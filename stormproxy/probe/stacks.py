"""Writes the stack of each thread and task, when stormproxy asks where a hung agent is waiting."""

from __future__ import annotations

import json
import linecache
import sys

from . import settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType
    from typing import Any


def dump(interrupted: FrameType | None) -> None:
    given = settings.current()
    if given is None or not given["stacks"]:
        return
    ours = sys._getframe()
    threads = [interrupted if frame is ours else frame for frame in sys._current_frames().values()]
    stacks = [*(list(_callers(frame))[::-1] for frame in threads), *map(list, map(_awaited, _tasks()))]
    with open(given["stacks"], "a", encoding="utf-8") as file:
        file.write("".join(json.dumps(_entry(stack)) + "\n" for stack in stacks if stack))


def _callers(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _tasks() -> list[Any]:
    """Those of every event loop, which `asyncio.all_tasks` would not give."""
    import gc

    asyncio = sys.modules.get("asyncio")
    found = (each for each in gc.get_objects() if asyncio and issubclass(type(each), asyncio.Task))
    return [task.get_coro() for task in found if not task.done()]


def _awaited(coroutine: Any) -> Iterator[FrameType]:
    while frame := getattr(coroutine, "cr_frame", None) or getattr(coroutine, "gi_frame", None):
        yield frame
        coroutine = getattr(coroutine, "cr_await", None) or getattr(coroutine, "gi_yieldfrom", None)


def _entry(stack: list[FrameType]) -> dict[str, Any]:
    last = stack[-1]
    # `time.sleep` has no frame of its own, so only the calling line shows it.
    is_asleep = last.f_code.co_name == "sleep" or "sleep(" in linecache.getline(
        last.f_code.co_filename, last.f_lineno or 0
    )
    return {"frames": described(stack), "sleeping": is_asleep}


def described(stack: list[FrameType]) -> list[dict[str, Any]]:
    return [
        {"file": each.f_code.co_filename, "line": each.f_lineno or 0, "function": each.f_code.co_name}
        for each in stack
    ]
