"""Parses YAML and JSON files, within limits."""

import json
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from stormproxy.errors import UserError
from stormproxy.wire.json_values import DEPTH_LIMIT, is_too_deep

_YAML_LIMIT, _JSON_LIMIT = 1 << 20, 16 << 20
_MOST_VALUES = 500_000


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # PyYAML would keep the last of two equal keys, and so drop half a file in silence.
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"the key '{key.value}' is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


# Nothing in our files is a date, and `value: 2026-01-31` means the text.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


class RepeatedKey(Exception):
    """A JSON object has the same key twice."""


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise RepeatedKey(f"the key '{key}' is given twice")
    return found


def parse_json(text: str) -> Any:
    data = json.loads(text, object_pairs_hook=_json_object)
    if is_too_deep(data):
        raise RecursionError
    return data


def parse_file(path: Path) -> tuple[yaml.Node | None, Any]:
    """Where things stand, and the data."""
    is_json = path.suffix.lower() == ".json"
    limit = _JSON_LIMIT if is_json else _YAML_LIMIT
    with path.open("rb") as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise UserError(f"{path}: the file is larger than {limit >> 20} MiB. Split it.")
    if is_json:
        # YAML reads most JSON, but not tabs, 1e5 or escaped emoji. It is asked only where things stand.
        try:
            data, root = json.loads(content), None
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            if len(content) > _YAML_LIMIT:
                raise UserError(
                    f"{path}:{getattr(error, 'lineno', 1)}: not valid JSON. Correct it."
                ) from None
        else:
            if is_too_deep(data):
                raise RecursionError
            with suppress(yaml.YAMLError):
                root = (
                    _Loader(content.replace(b"\t", b" ")).get_single_node()
                    if len(content) <= _YAML_LIMIT
                    else None
                )
            return root, data
    loader = _Loader(content)
    if (root := loader.get_single_node()) is None:
        return None, None
    _check_expansion(path, root)
    return root, loader.construct_document(root)


def _check_expansion(path: Path, root: yaml.Node) -> None:
    """A few aliases can stand for billions of values, or for themselves."""
    level, count = [root], 0
    for _ in range(DEPTH_LIMIT):
        parents = [node for node in level if isinstance(node, yaml.CollectionNode)]
        if (count := count + sum(len(node.value) for node in parents)) > _MOST_VALUES:
            place = f"{path}:{parents[0].start_mark.line + 1}"
            raise UserError(f"{place}: its aliases expand to more than {_MOST_VALUES:,} values. Use fewer.")
        level = [
            each
            for node in parents
            for item in node.value
            for each in (item if isinstance(item, tuple) else [item])
        ]
        if not level:
            return
    raise RecursionError
