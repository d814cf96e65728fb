"""What the keys of a user's file mean, from the docstrings under their fields."""

import ast
import inspect
import itertools
import textwrap
from contextlib import suppress

from pydantic import BaseModel


def meanings_of(model: type[BaseModel]) -> dict[str, str]:
    """pydantic can do this as each class is made, but then every start of the proxy would pay for it."""
    found: dict[str, str] = {}
    for each in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        with suppress(OSError, TypeError, SyntaxError):
            found |= _docstrings(ast.parse(textwrap.dedent(inspect.getsource(each))).body[0])
    return {name: field.description or found.get(name, "") for name, field in model.model_fields.items()}


def _docstrings(definition: ast.stmt) -> dict[str, str]:
    found = {}
    for pair in itertools.pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                found[name] = inspect.cleandoc(text)
            case ast.AnnAssign(target=ast.Name(id=name)), _:
                found[name] = ""
    return found
