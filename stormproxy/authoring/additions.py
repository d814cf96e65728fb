"""Adds drafts to a file that a person keeps. Text is only inserted, so its comments and its layout stay."""

import codecs
import json
import re
import textwrap
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import yaml

from stormproxy.authoring.names import unused
from stormproxy.authoring.openapi import plain
from stormproxy.config.documents import Document, fold
from stormproxy.core.errors import UserError
from stormproxy.wire.json_values import Object, as_text

_SHORT = 60
_WHAT_A_DRAFT_DOES = ("turns", "profile", "steps")


class _Dumper(yaml.SafeDumper):
    """Writes a short list or mapping on one line, as people do."""

    def represent_data(self, data: Any) -> yaml.Node:
        node = super().represent_data(data)
        text = as_text(data)
        is_whole = isinstance(data, dict) and ("id" in data or "scenario_id" in data) and len(data) > 2
        is_prose = isinstance(data, list) and any(isinstance(each, str) and " " in each for each in data)
        is_command = isinstance(data, list) and text.startswith('["--')
        is_short = len(text) < _SHORT and not (is_whole or is_prose)
        if isinstance(node, yaml.CollectionNode) and (is_short or is_command):
            node.flow_style = True
        return node


def as_yaml(value: object) -> str:
    # The value goes through JSON first, so that YAML writes a repeated value in full and not as an alias.
    copy = json.loads(json.dumps(value))
    return yaml.dump(copy, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)


def as_items(drafts: Sequence[Object]) -> str:
    return "".join(f"- {textwrap.indent(as_yaml(each), '  ')[2:]}" for each in drafts)


def as_file(drafts: Sequence[Object], path: Path) -> str:
    """A new file: a step scenario by itself, and conversations in arksim's format."""
    value = drafts[0] if "steps" in drafts[0] else {"schema_version": "v1", "scenarios": drafts}
    is_json = path.suffix.lower() == ".json"
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n" if is_json else as_yaml(value)


def id_key(scenario: Object) -> str:
    return "scenario_id" if "scenario_id" in scenario else "id"


def with_new_ids(drafts: Sequence[Object], taken: Collection[str]) -> list[Object]:
    renamed, names = [], set(taken)
    for draft in drafts:
        key = id_key(draft)
        names.add(name := unused(draft[key], names, "_" if key == "scenario_id" else "-"))
        renamed.append(draft | {key: name})
    return renamed


class KeptFile:
    """A file of conversations, a file of step scenarios, or a suite that has scenarios written in place."""

    def __init__(self, path: Path) -> None:
        self.path = path
        data = {fold(key): value for key, value in plain(Document(path, list_as="items").data).items()}
        content = path.read_bytes()
        self._encoding = json.detect_encoding(content)
        if self._encoding == "utf-16":
            self._encoding = "utf-16-le" if content.startswith(codecs.BOM_UTF16_LE) else "utf-16-be"
        self._text = content.decode(self._encoding)
        self._is_suite = not data.keys().isdisjoint(("agent", "golden_prompts", "descriptor"))
        self.is_one_scenario = "steps" in data
        self._holds_steps = self.is_one_scenario or set(data) == {"items"}
        if not (self._is_suite or self._holds_steps or "scenarios" in data):
            raise UserError(f"{path}:1: it holds no scenarios to add to. Name another file with --output.")
        listed = [data] if self.is_one_scenario else data.get("items" if self._holds_steps else "scenarios")
        self._entries: list[Any] = listed if isinstance(listed, list) else [listed] if listed else []
        self.scenarios: list[Object] = [each for each in self._entries if isinstance(each, dict)]

    @property
    def ids(self) -> set[str]:
        return {str(each.get(id_key(each))) for each in self.scenarios}

    def has(self, draft: Object) -> bool:
        """Whether it holds the draft already, perhaps under another id or with checks that a person has edited."""
        return any(
            all(each.get(key) == draft.get(key) for key in _WHAT_A_DRAFT_DOES) for each in self.scenarios
        )

    def with_added(self, drafts: Sequence[Object]) -> bytes:
        if not self._is_suite and any(("steps" in each) != self._holds_steps for each in drafts):
            kinds = ("conversations", "step scenarios")
            raise UserError(
                f"{self.path} holds {kinds[self._holds_steps]}, so it cannot take {kinds[not self._holds_steps]}. "
                "Name another file, or the suite, with --output."
            )
        newline = "\r\n" if "\r\n" in self._text else "\n"
        try:
            text = self._inserted(drafts, newline)
            before, after = (self._load(each) for each in (self._text, text))
        except (yaml.YAMLError, ValueError):
            text, before, after = "", [], []
        if after != [*before, *json.loads(json.dumps(drafts))]:
            raise UserError(
                f"{self.path}: its layout leaves no safe place for a draft. "
                "Write its scenarios as a list, with '- ' before each, or name a new file with --output."
            )
        return text.encode(self._encoding, errors="backslashreplace")

    def _load(self, text: str) -> list[Any]:
        data = (
            json.loads(text.lstrip("\ufeff")) if self.path.suffix.lower() == ".json" else yaml.safe_load(text)
        )
        if not self._holds_steps:
            data = next((value for key, value in data.items() if fold(key) == "scenarios"), None)
        return data if isinstance(data, list) else [data] if data else []

    def _inserted(self, drafts: Sequence[Object], newline: str) -> str:
        text = self._text
        # YAML refuses the tabs that may indent JSON. A space takes up the same place.
        root: Any = yaml.compose(
            text.replace("\t", " ") if self.path.suffix.lower() == ".json" else text, yaml.SafeLoader
        )
        pairs = root.value if isinstance(root, yaml.MappingNode) and not self._holds_steps else []
        key, node = next((pair for pair in pairs if fold(pair[0].value) == "scenarios"), (None, root))
        if not self._holds_steps and key is None:
            ending = "" if text.endswith("\n") else newline
            return f"{text}{ending}scenarios:{newline}{_block(drafts, 2, newline)}"
        start, end = node.start_mark.index, node.end_mark.index
        if isinstance(node, yaml.SequenceNode) and node.flow_style:
            return _in_brackets(text, node, drafts, newline)
        if isinstance(node, yaml.SequenceNode):
            dash = text.rindex("-", 0, node.value[0].start_mark.index)
            column = dash - text.rfind("\n", 0, dash) - 1
            at = _end_of_list(text, end, column)
            is_spaced = any(
                re.search(r"\n\s*\n\s*-\s*$", text[start : each.start_mark.index]) for each in node.value
            )
            gap = newline * (not text[:at].endswith("\n")) + newline * is_spaced
            return (
                text[:at]
                + gap
                + (newline * is_spaced).join(_block([each], column, newline) for each in drafts)
                + text[at:]
            )
        if isinstance(node, yaml.ScalarNode) and not node.value:
            at = text.find("\n", end) + 1 or len(text)
            gap = newline * (not text[:at].endswith("\n"))
            return text[:at] + gap + _block(drafts, root.start_mark.column + 2, newline) + text[at:]
        if isinstance(node, yaml.ScalarNode) or node.flow_style:
            added = "".join(f",{newline}  {json.dumps(each, ensure_ascii=False)}" for each in drafts)
            return f"{text[:start]}[{text[start:end]}{added}]{text[end:]}"
        # A file of one scenario has to become a list, so its lines move to the right.
        body = textwrap.indent(text[start:], "  ")
        return f"{text[:start]}- {body[2:].rstrip()}{newline}{newline}{_block(drafts, 0, newline)}"


def ids_in(path: Path) -> set[str]:
    try:
        return KeptFile(path).ids
    except UserError:
        return set()


def _block(drafts: Sequence[Object], column: int, newline: str) -> str:
    return textwrap.indent(as_items(drafts), " " * column).replace("\n", newline)


def _end_of_list(text: str, end: int, column: int) -> int:
    """YAML ends a list at the next key. The blank lines and the comments above that key belong to the key."""
    lines = (text[:end] if end == len(text) else text[:end].rstrip(" ")).splitlines(keepends=True)
    while re.fullmatch(rf"\s*| {{0,{column}}}#.*\s*", lines[-1]):
        lines.pop()
    return sum(map(len, lines))


def _in_brackets(text: str, node: yaml.SequenceNode, drafts: Sequence[Object], newline: str) -> str:
    """JSON, which YAML's brackets take too, indented as the items before it are."""
    at = node.value[-1].end_mark.index if node.value else node.start_mark.index + 1
    line = text[text.rfind("\n", 0, (node.value[-1] if node.value else node).start_mark.index) + 1 :]
    step = found[1] if (found := re.search(r"\n([ \t]+)\S", text)) else "  "
    margin = line[: len(line) - len(line.lstrip(" \t"))]
    is_on_its_own_line = node.value and node.value[-1].start_mark.line > node.start_mark.line
    margin += "" if is_on_its_own_line else step
    items = (textwrap.indent(json.dumps(each, indent=step, ensure_ascii=False), margin) for each in drafts)
    added = ("," * bool(node.value) + "\n" + ",\n".join(items)).replace("\n", newline)
    # A comment on the last item's line stays with that item.
    if comment := re.compile(r",?([ \t]+#[^\r\n]*)").match(text, at):
        return text[:at] + added.replace(newline, comment[1] + newline, 1) + text[comment.end() :]
    return text[:at] + added + text[at:]
