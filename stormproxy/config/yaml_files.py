"""Parses YAML and JSON files, within limits."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from stormproxy.config.scalars import Scalar
from stormproxy.core.errors import UserError
from stormproxy.wire.json_values import DEPTH_LIMIT, is_too_deep

_YAML_LIMIT, _JSON_LIMIT = 1 << 20, 16 << 20
_MOST_VALUES = 500_000


_JSON_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*+")(\s*:)?|[{}]')


class _Loader(yaml.SafeLoader):
    def __init__(self, content: bytes, path: Path) -> None:
        super().__init__(content)
        self._path = path

    def keep_text(self, node: yaml.ScalarNode) -> Scalar | None:
        if not node.value and node.tag.endswith(":null"):
            return None
        if node.tag.endswith(":int") and re.fullmatch(r"[-+]?0\d+", node.value):
            value = int(node.value)  # Nobody means octal by `skip: 010`.
        else:
            value = yaml.SafeLoader.yaml_constructors[node.tag](self, node)
        return Scalar(node.value, value, f"{self._path}:{node.start_mark.line + 1}")

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # A repeated key is refused, because PyYAML would silently keep only the last value.
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"the key '{key.value}' is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        mapping = super().construct_mapping(node, deep)
        return {key.text if isinstance(key, Scalar) else key: value for key, value in mapping.items()}


# No field is a date, so `value: 2026-01-31` is kept as text. A lone `=` or `<<` is kept as text too.
for _tag in ("timestamp", "value", "merge"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: node.value)
for _tag in ("int", "float", "bool", "null"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.keep_text)


class RepeatedKey(Exception):
    """A JSON object has the same key twice."""

    def __init__(self, key: str, line: int) -> None:
        super().__init__(f"the key '{key}' is given twice")
        self.line = line


def parse_json(text: str) -> Any:
    """The data, with each number as a `Scalar`."""
    data = json.loads(
        text,
        parse_int=lambda digits: Scalar(digits, int(digits)),
        parse_float=lambda digits: Scalar(digits, float(digits)),
    )
    if is_too_deep(data):
        raise RecursionError
    _check_json_keys(text)
    return data


def _check_json_keys(text: str) -> None:
    """Refuse a repeated key. The text is scanned because the hooks of `json` are not told the line number."""
    open_objects: list[set[str]] = []
    for token in _JSON_TOKEN.finditer(text):
        if token[0] == "{":
            open_objects.append(set())
        elif token[0] == "}":
            open_objects.pop()
        elif token[2]:
            if (key := json.loads(token[1])) in open_objects[-1]:
                raise RepeatedKey(key, text.count("\n", 0, token.start()) + 1)
            open_objects[-1].add(key)


def parse_file(path: Path) -> tuple[yaml.Node | None, Any]:
    """Returns YAML's nodes, which know their lines, and the data, with unquoted values as `Scalar`s."""
    is_json = path.suffix.lower() == ".json"
    limit = _JSON_LIMIT if is_json else _YAML_LIMIT
    with path.open("rb") as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise UserError(f"{path}: the file is larger than {limit >> 20} MiB. Split it.")
    if is_json:
        # The YAML parser rejects or misreads tabs, 1e5 and escaped emoji, so it only supplies the line numbers.
        try:
            data, root = parse_json(content.decode(json.detect_encoding(content))), None
        except RepeatedKey as error:
            raise UserError(f"{path}:{error.line}: {error}. Remove one.") from None
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            if len(content) > _YAML_LIMIT:
                raise UserError(
                    f"{path}:{getattr(error, 'lineno', 1)}: not valid JSON. Correct it."
                ) from None
        else:
            with suppress(yaml.YAMLError):
                root = (
                    _Loader(content.replace(b"\t", b" "), path).get_single_node()
                    if len(content) <= _YAML_LIMIT
                    else None
                )
            return root, data
    loader = _Loader(content, path)
    if (root := loader.get_single_node()) is None:
        return None, None
    _check_expansion(path, root)
    return root, loader.construct_document(root)


def _check_expansion(path: Path, root: yaml.Node) -> None:
    """Refuse a file whose aliases expand to a huge number of values, or refer to themselves."""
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
