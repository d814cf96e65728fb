"""What the probe and the proxy say of a function's call: its arguments, and its result or exception."""

from __future__ import annotations

import json
import re
import reprlib

from . import values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_RECEIVERS = ("self", "cls")
_NAMES_A_THING = re.compile(r"(?:\w+_)?(?:id|number)")
# Frameworks fill these in, and they differ on every run.
_PER_RUN = ("tool_call_id", "run_id", "run_manager", "callbacks")


def describe_arguments(arguments: dict[str, Any]) -> bytes:
    """The arguments that say what is asked. Clients, connections and a framework's context are left out."""
    described = {}
    for name, value in arguments.items():
        found: values.Types = []
        if name in _RECEIVERS:
            # `order.refund()` has no other argument that tells one order from another.
            value = {
                key: item for key, item in values.fields_of(value).items() if _NAMES_A_THING.fullmatch(key)
            }
        try:
            data = values.to_json(value, found, [])
        except values.Unrecordable:
            continue
        is_context = any(
            ":" in kind and values.is_from_a_library(values.find_class(kind)) for _, kind in found
        )
        if not (is_context or name in _PER_RUN or (name in _RECEIVERS and not data)):
            described[name] = data
    return _line(described)


def describe_result(value: Any) -> bytes:
    found: values.Types = []
    try:
        return _line({"result": values.to_json(value, found, ["result"]), "types": found})
    except values.Unrecordable as error:
        shown = reprlib.Repr()
        shown.maxother = shown.maxstring = 2000
        return _line({"result": shown.repr(value), "unrecordable": f"it returned {error}"})


def describe_exception(exception: Exception) -> bytes:
    found: values.Types = []
    classes = [values.name_of(kind) for kind in type(exception).__mro__ if issubclass(kind, Exception)]
    error = {"classes": classes, "message": str(exception)}
    try:
        state = values.to_json({"args": [*exception.args], "fields": vars(exception)}, found, ["error"])
    except values.Unrecordable as obstacle:
        return _line({"error": error, "unrecordable": f"it raised an exception that holds {obstacle}"})
    return _line({"error": {**error, **state}, "types": found})


def read_reply(line: bytes) -> tuple[Any, Exception | None]:
    """The result, or the exception to raise."""
    reply = json.loads(line)
    values.from_json(reply, reply.get("types", []))
    if "error" not in reply:
        return reply["result"], None
    error = reply["error"]
    loaded = filter(None, map(values.find_class, error["classes"]))
    kind = next((each for each in loaded if issubclass(each, Exception)), RuntimeError)
    arguments = error.get("args", [error["message"]])
    # Its own constructor may want other arguments than those that it stored.
    built_in: Any = next(each for each in kind.__mro__ if each.__module__ == "builtins")
    exception = built_in.__new__(kind, *arguments)
    built_in.__init__(exception, *arguments)
    vars(exception).update(error.get("fields", {}))
    return None, exception


def _line(document: Any) -> bytes:
    return json.dumps(document, ensure_ascii=False).encode(errors="backslashreplace")
