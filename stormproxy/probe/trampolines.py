"""Replaces a function's code with code that calls the probe.

A framework's decorator keeps its own reference to a function, so replacing the module's attribute would change
nothing. The code is therefore replaced before the module runs, which also covers methods and nested functions.
"""

from __future__ import annotations

import ctypes
from types import CellType, CodeType, FunctionType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

    Replacements = Mapping[str, Callable[[CodeType], CodeType]]
    """Makes the new code of each function, by its name with those of the classes and functions around it."""

_HANDLER = "the handler takes this constant's place"
# The inspect module has these flags too, but it is slow to import.
_VARARGS, _VARKEYWORDS, _COROUTINE = 0x04, 0x08, 0x80


def trampoline(code: CodeType, handler: Any) -> CodeType:
    """Code with the same signature, docstring and place, which calls `handler(scope, args, kwargs)`.

    `scope` is a function with the globals and closure that the original code needs; see `original_function`.
    """
    blank = FunctionType(code, {}, closure=tuple(CellType() for _ in code.co_freevars))
    signature, args, kwargs = _parameters(code)
    free = "".join(f"{name}, " for name in code.co_freevars)
    call = f"{_HANDLER!r}.__call__(lambda: ({free}), ({args}), {{{kwargs}}})"
    # The body is one line, so that a traceback points at the first line of the user's function.
    body = f"{blank.__doc__!r}; return {'await ' if is_async(code) else ''}{call}"
    source = f"def outer({free}):\n {'async ' if is_async(code) else ''}def inner({signature}): {body}"
    made = _inner_code(_inner_code(compile(source, code.co_filename, "exec", dont_inherit=True)))
    if made.co_freevars != code.co_freevars:
        raise ValueError(f"the closure of {code.co_name} cannot be reproduced")
    kept = {name: getattr(code, name) for name in ("co_name", "co_qualname") if hasattr(code, name)}
    constants = tuple(handler if each == _HANDLER else each for each in made.co_consts)
    return made.replace(co_consts=constants, co_firstlineno=code.co_firstlineno, **kept)


def is_async(code: CodeType) -> bool:
    return bool(code.co_flags & _COROUTINE)


def original_function(code: CodeType, scope: FunctionType) -> FunctionType:
    return FunctionType(code, scope.__globals__, closure=scope.__closure__)


def rewritten(code: CodeType, name: str, replacements: Replacements) -> CodeType:
    """The code of the function or class with this dotted name, with any replacements made in it."""
    if not any(f"{wanted}.".startswith(f"{name}.") for wanted in replacements):
        return code
    code = code.replace(
        co_consts=tuple(_rewritten_constant(each, f"{name}.", replacements) for each in code.co_consts)
    )
    return replacements[name](code) if name in replacements else code


def rewrite_in_place(module: CodeType, replacements: Replacements) -> None:
    """Changes a module's code just before it runs. Python offers no way to swap the main script's, or run_path's."""
    address = ctypes.c_void_p(id(module.co_consts))
    for at, old in enumerate(list(module.co_consts)):
        if (new := _rewritten_constant(old, "", replacements)) is not old:
            # PyTuple_SetItem takes over one reference. It refuses a tuple that anything else refers to.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(new))
            ctypes.pythonapi.PyTuple_SetItem(address, ctypes.c_ssize_t(at), ctypes.py_object(new))


def _parameters(code: CodeType) -> tuple[str, str, str]:
    """As source: the signature, then the items of a tuple and of a dict that pass every argument on."""
    names = iter(code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
    more = [f"*{next(names)}"] if code.co_flags & _VARARGS else []
    rest = [f"**{next(names)}"] if code.co_flags & _VARKEYWORDS else []
    only = code.co_posonlyargcount
    signature = [
        *positional[:only],
        *["/"] * bool(only),
        *positional[only:],
        *(more or ["*"] * bool(keywords)),
    ]
    return (
        ", ".join([*signature, *keywords, *rest]),
        "".join(f"{each}, " for each in positional + more),
        ", ".join([*(f"{name!r}: {name}" for name in keywords), *rest]),
    )


def _rewritten_constant(constant: Any, prefix: str, replacements: Replacements) -> Any:
    if not isinstance(constant, CodeType):
        return constant
    if constant.co_name.startswith("<generic parameters"):
        inner = tuple(_rewritten_constant(each, prefix, replacements) for each in constant.co_consts)
        return constant.replace(co_consts=inner)
    return rewritten(constant, prefix + constant.co_name, replacements)


def _inner_code(code: CodeType) -> CodeType:
    return next(each for each in code.co_consts if isinstance(each, CodeType))
