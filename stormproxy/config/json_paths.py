"""JSONPath, as suites and scenarios use it to pick values out of a reply."""

import json
import re
from functools import cache
from typing import Any

from stormproxy.wire.json_values import DEPTH_LIMIT

# Where a path stops being a plain list of keys: at `..`, a wildcard, a filter, a slice or a union.
_SELECTOR = r"""\.\.|\.\*(?=[.\[]|$)|\[\s*(?:[*?]|-?\d*\s*:|(?:-?\d+|'[^']*'|"[^"]*")\s*,)"""
_PART = re.compile(
    rf"""(?P<rest>(?:{_SELECTOR}).*)|\[['"](?P<quoted>.*?)['"]\]|(?P<key>[^.\[\]]+)""", re.DOTALL
)


def checked_path(path: str, *, allow_dotted: bool = False) -> str:
    """Returns the path, or raises ValueError if it is not a JSONPath."""
    import jsonpath

    try:
        _compiled(standard_path(path) if allow_dotted else path)
    except (jsonpath.JSONPathError, re.error) as error:
        why = str(error).partition("\n")[0]
        raise ValueError(f"'{path}' is not a JSONPath ({why}); write one such as $.items[0].id") from None
    return path


def values_at(path: str, value: Any) -> list[Any]:
    # The library would parse a string as JSON, so only objects and lists are searched.
    return _compiled(path).findall(value) if isinstance(value, dict | list) else []


@cache
def _compiled(path: str) -> Any:
    import jsonpath  # It is slow to import, and most suites have no path.

    environment = jsonpath.JSONPathEnvironment()
    environment.max_recursion_depth = DEPTH_LIMIT + 2  # Its default is below the depth that we parse.
    return environment.compile(path)


@cache
def standard_path(path: str) -> str:
    """Rewrite leading keys as JSONPath requires, so that `choices.0.message` and `$.my key` work too."""
    standard = "$"
    for part in _PART.finditer(path.strip().lstrip("$")):
        key = part["key"] or part["quoted"] or ""
        is_index = re.fullmatch(r"0|-?[1-9][0-9]{0,14}", key)
        standard += part["rest"] or f"[{key if is_index else json.dumps(key, ensure_ascii=False)}]"
    return standard
