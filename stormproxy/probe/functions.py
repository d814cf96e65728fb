"""Finds the functions that the suite names, as their modules load."""

from __future__ import annotations

import gc
import os
import sys
from functools import partial
from types import CodeType, FunctionType

from . import settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .trampolines import Replacements

_wanted: list[settings.Function] = []
_file_names: set[str] = set()


def install(given: settings.Settings) -> None:
    new = [each for each in given["functions"].values() if each not in _wanted]
    if new and not _wanted:
        # Every way of running a file raises this audit event, so it needs no hook into any loader.
        sys.addaudithook(_before_code_runs)
    _wanted.extend(new)
    _file_names.update(os.path.basename(each["file"]) for each in new)
    if new:
        _route_loaded_functions(new)
    settings.report(settings.LOADED)


def _before_code_runs(event: str, details: tuple[Any, ...]) -> None:
    if event != "exec" or not isinstance(code := details[0], CodeType):
        return
    if os.path.basename(code.co_filename) in _file_names and code.co_name == "<module>":
        try:
            if replacements := _replacements_in(code.co_filename, _wanted):
                from .trampolines import rewrite_in_place

                rewrite_in_place(code, replacements)
        except Exception as error:
            settings.report(f"The probe could not route the functions of {code.co_filename} ({error!r}).")


def _route_loaded_functions(functions: list[settings.Function]) -> None:
    """Under pytest, a test's modules are loaded before it names their functions."""
    for found in gc.get_objects():
        if (
            type(found) is FunctionType
            and os.path.basename((code := found.__code__).co_filename) in _file_names
        ):
            from .trampolines import rewritten

            name = getattr(code, "co_qualname", found.__qualname__).replace(".<locals>", "")
            found.__code__ = rewritten(code, name, _replacements_in(code.co_filename, functions))


def _replacements_in(file: str, functions: list[settings.Function]) -> Replacements:
    def is_in_file(function: settings.Function) -> bool:
        # The agent may import an installed copy of the file that stormproxy found.
        loaded = getattr(sys.modules.get(function["module"]), "__file__", None)
        return file == loaded or os.path.realpath(file) == function["file"]

    return {each["qualname"]: partial(_routed, each) for each in functions if is_in_file(each)}


def _routed(function: settings.Function, code: CodeType) -> CodeType:
    from .trampolines import is_async, original_function, trampoline

    def handler(scope: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        # This is imported at the first call, so that it adds nothing to the agent's start.
        from .function_calls import call_async, call_sync

        call = call_async if is_async(code) else call_sync
        return call(function, original_function(code, scope), args, kwargs)

    return trampoline(code, handler)
