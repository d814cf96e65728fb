"""Reads stacks from what Python and Node print, and from what the probe writes."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from stormproxy.session.stacks import Frame, Stack
from stormproxy.wire.json_values import text_at

_LONGEST_MESSAGE = 4000
_MOST_FRAMES = 60
_PYTHON_FRAME = re.compile(r'\s+File "(?P<file>.+)", line (?P<line>\d+)(?:, in (?P<function>.+))?')
_NODE_FRAME = re.compile(
    r"\s+at (?:async )?(?:(?P<function>.+?) \()?(?:file://)?(?P<file>[^()]+?):(?P<line>\d+):\d+\)?(?: \{)?"
)
_PYTHON_START = re.compile(r"(?:Exception Group )?Traceback \(most recent call last\):")
_GROUP_MARGIN = re.compile(r"^ +[|+](?: |$)", re.MULTILINE)
_AFTER_A_MESSAGE = re.compile(r"\s*(?:\+-|During handling of|The above exception|Node\.js v)")
_NODE_EXCEPTION = re.compile(r"(?:Uncaught )?[\w$]*(?:Error|Exception)\b(?: \[\w+\])?(?::|$)")
_INSTALLED = re.compile(r".*/(?:(?:site|dist)-packages|node_modules|lib/python\d\.\d+t?)/(.+)")
_OURS = re.compile(r"/stormproxy/probe/|^<string>$|^<frozen (?:runpy|importlib)")


class NotedCall(NamedTuple):
    """A call that the probe saw being made."""

    call: str
    """A method and a path, or "tool" and a name."""
    stack: Stack


def noted_calls(notes: Iterable[Any], folder: Path) -> tuple[NotedCall, ...]:
    return tuple(NotedCall(each["call"], _stack_of_dump(each, folder)) for each in notes)


def stack_of_crash(output: str, folder: Path) -> Stack | None:
    return _python_crash(output, folder) or _node_crash(output, folder)


def stack_of_hang(dumps: Iterable[Any], folder: Path) -> Stack | None:
    """Of the threads and tasks in the probe's dumps, the one that says most about the user's code."""

    def interest(stack: Stack) -> tuple[bool, bool, int]:
        # A thread that only runs an event loop, or waits for another thread, shows less than the work itself.
        innermost = stack.frames[-1].file if stack.frames else ""
        is_idle = innermost.endswith(
            ("selectors.py", "threading.py", "asyncio/runners.py", "futures/thread.py")
        )
        return bool(stack.own_frames), not is_idle, len(stack.frames)

    return max((_stack_of_dump(each, folder) for each in dumps), key=interest, default=None)


def _stack_of_dump(dump: Any, folder: Path) -> Stack:
    if text := text_at(dump, "node"):
        frames = _frames(map(_NODE_FRAME.fullmatch, reversed(text.splitlines())), folder)
    else:
        frames = _frames(dump.get("frames", ()), folder)
    return Stack(frames=frames, sleeping=dump.get("sleeping") or None)


def _python_crash(output: str, folder: Path) -> Stack | None:
    """The last traceback is the one that ended the agent. Those before it are its causes, or its group."""
    stacks = []
    for text in _PYTHON_START.split(_GROUP_MARGIN.sub("", output)):
        lines = text.splitlines()
        found = [(at, frame) for at, line in enumerate(lines) if (frame := _PYTHON_FRAME.fullmatch(line))]
        if found:
            after = lines[found[-1][0] :]
            said = after[next((at for at, line in enumerate(after) if line[:1].strip()), len(after)) :]
            stacks.append(_stack(_frames((frame for _, frame in found), folder), said))
    if not stacks:
        return None
    # An exception from another task or thread may have lost the frames of the user's code that led to it.
    outer = (
        () if stacks[-1].own_frames else next((each.frames for each in stacks[::-1] if each.own_frames), ())
    )
    return stacks[-1].model_copy(update={"frames": _shortened((*outer, *stacks[-1].frames))})


def _node_crash(output: str, folder: Path) -> Stack | None:
    lines = output.splitlines()
    starts = [at for at, line in enumerate(lines) if _NODE_EXCEPTION.match(line)]
    for start in reversed(starts):
        rest = lines[start:]
        first = next((at for at, line in enumerate(rest) if line.startswith("    at ")), None)
        if first is not None:
            end = next(
                (at for at in range(first, len(rest)) if not rest[at].lstrip().startswith(("at ", "..."))),
                None,
            )
            return _stack(
                _frames(map(_NODE_FRAME.fullmatch, reversed(rest[first:end])), folder), rest[:first]
            )
    return None


def _stack(frames: tuple[Frame, ...], said: list[str]) -> Stack:
    end = next((at for at, line in enumerate(said) if _AFTER_A_MESSAGE.match(line)), None)
    exception, _, message = "\n".join(said[:end]).strip().partition(":")
    if len(message) > _LONGEST_MESSAGE:
        # The last partial word is dropped, because redaction would not recognise half of a secret.
        message = f"{message[:_LONGEST_MESSAGE].rpartition(' ')[0]} [truncated]"
    return Stack(
        frames=frames, exception=exception.partition("\n")[0] or None, message=message.strip() or None
    )


def _frames(found: Iterable[Any], folder: Path) -> tuple[Frame, ...]:
    frames = [_frame(each, folder) for each in found if each and not _OURS.search(each["file"])]
    return _shortened(frames)


def _shortened(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    """The user's own frames tell one cause from another, so they stay however deep a framework's stack is."""
    own = [frame for frame in frames[:-_MOST_FRAMES] if not frame.library]
    return (*own[-_MOST_FRAMES:], *frames[-_MOST_FRAMES:])


def _frame(found: Any, folder: Path) -> Frame:
    file = found["file"] if Path(found["file"]).exists() else unquote(found["file"])
    place = {"line": int(found["line"]), "function": found["function"] or "<module>"}
    if installed := _INSTALLED.fullmatch(file):
        return Frame(file=installed[1], library=True, **place)
    if file.startswith(("<", "node:")) or (file.endswith(".pyx") and not (folder / file).exists()):
        return Frame(file=file, library=True, **place)
    path, folder = (folder / file).resolve(), folder.resolve()
    return Frame(file=str(path.relative_to(folder) if path.is_relative_to(folder) else path), **place)
