"""Runs a Python agent for the engine. This runs as a script, in a Python that may be old and lack stormproxy."""

from __future__ import annotations

import asyncio
import importlib
import inspect
import json
import socket
import sys
import traceback
import types
from pathlib import Path
from typing import Any

_MARK = "__stormproxy_agent__"


def add_paths(paths: list[str]) -> None:
    sys.path[:0] = [path for path in paths if path not in sys.path]


def module_of(reference: str) -> str:
    """The module's name. If the reference is to a file, its folder is put on the import path."""
    where = reference.partition(":")[0]
    if not where.endswith(".py"):
        return where
    add_paths([str(Path(where).absolute().parent)])
    return Path(where).stem


def find(reference: str) -> Any:
    """Import `module:name` or `path/file.py:name`. With no name, find the function that is marked @test_agent."""
    where, name = module_of(reference), reference.partition(":")[2]
    found: Any = importlib.import_module(where)
    if not name:
        marked = [value for value in vars(found).values() if getattr(value, _MARK, None) is True]
        if len(marked) != 1:
            raise LookupError(
                f"{where} has {len(marked)} functions marked @test_agent; name one as {where}:NAME"
            )
        return marked[0]
    for part in name.split("."):
        found = getattr(found, part)
    return found


def _provide_decorator() -> None:
    """Provide `test_agent`, which agents written from FlakeStorm's article import although FlakeStorm lacks it."""

    def test_agent(function: Any) -> Any:
        setattr(function, _MARK, True)
        return function

    for name in ("stormproxy", "flakestorm"):
        try:
            module = importlib.import_module(name)
        except Exception:
            module = sys.modules[name] = types.ModuleType(name)
        vars(module).setdefault("test_agent", test_agent)


def _ask(agent: Any, question: dict[str, Any], kind: str) -> Any:
    prompt = question["text"]
    if kind != "langchain":
        function = getattr(agent, "invoke", agent)
        takes = inspect.signature(function).parameters if inspect.isroutine(function) else {}
        more = {name: question[name] for name in ("history", "session_id") if name in takes}
        return function(question["prompt"] if more else prompt, **more)
    messages = [*question["history"], {"role": "user", "content": question["prompt"]}]
    given = {"messages": messages} if "messages" in getattr(agent, "channels", ()) else {"input": prompt}
    for method, argument in (("ainvoke", given), ("invoke", given), ("arun", prompt), ("run", prompt)):
        if hasattr(agent, method):
            return getattr(agent, method)(argument)
    return agent(prompt)


def _text(result: Any, kind: str) -> str:
    if kind == "langchain" and isinstance(result, dict):
        last = (result.get("messages") or [result])[-1]
        result = next((result[key] for key in ("output", "text", "answer", "result") if key in result), last)
    result = getattr(result, "content", result)
    if (
        isinstance(result, list)
        and result
        and all(isinstance(part, dict) and "type" in part for part in result)
    ):
        result = "".join(part.get("text", "") for part in result) or result
    if isinstance(result, (dict, list)):
        return json.dumps(result, ensure_ascii=False, default=str)
    return "" if result is None else str(result)


async def _gathered(pieces: Any) -> list[Any]:
    return [piece async for piece in pieces]


def _finished(result: Any, kind: str, loop: asyncio.AbstractEventLoop) -> str:
    if inspect.isawaitable(result):
        result = loop.run_until_complete(result)
    if inspect.isasyncgen(result):
        result = (piece for piece in loop.run_until_complete(_gathered(result)))
    return (
        "".join(_text(piece, kind) for piece in result)
        if inspect.isgenerator(result)
        else _text(result, kind)
    )


def serve(descriptor: int) -> None:
    """Answer each JSON line with another. One event loop serves all prompts, as async clients are bound to it."""
    connection = socket.socket(fileno=descriptor)
    connection.set_inheritable(False)
    # The class is named because in a fork a library may already have changed the default.
    loop = asyncio.SelectorEventLoop()
    _provide_decorator()
    for line in connection.makefile("rb"):
        request = json.loads(line)
        asyncio.set_event_loop(loop)
        add_paths(request["paths"])
        try:
            target, kind = find(request["target"]), request["kind"]
            if request["action"] == "ask":
                reply = {"text": _finished(_ask(target, request["question"], kind), kind, loop)}
            elif request["action"] == "call":
                reply = {"text": _finished(target(), kind, loop)}
            elif callable(target) or any(
                hasattr(target, name) for name in ("invoke", "ainvoke", "run", "arun")
            ):
                reply = {}
            else:
                raise TypeError(f"{request['target']} cannot be called, and has no `invoke`")
        except BaseException:
            reply = {"error": traceback.format_exc()}
        connection.sendall(json.dumps(reply).encode() + b"\n")


if __name__ == "__main__":
    serve(int(sys.argv.pop()))
