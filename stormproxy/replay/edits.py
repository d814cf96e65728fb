"""Compares the settings of a request to a model with those of a recording, and says which words changed."""

import difflib
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any

from stormproxy.core.text import excerpt
from stormproxy.dialects import DIALECTS, ModelDialect
from stormproxy.dialects.model_settings import Settings, split_request, turns_of, without_model
from stormproxy.redaction.markers import without_labels
from stormproxy.replay.canonical import canonical
from stormproxy.replay.index import time_of
from stormproxy.replay.volatile import masked, outline
from stormproxy.session.records import ExchangeRecord, RequestRecord, Volatility
from stormproxy.wire.json_values import Object, as_text, object_at

_TOKEN = re.compile(r"\s*(?:\w+|\S)")
_CONTEXT_TOKENS = 4
_PASSAGES_SHOWN = 3


@dataclass(frozen=True, eq=False)
class ModelRequest:
    shape: Object
    """What an index compares: the request without its settings."""
    settings: Settings
    time: datetime

    @classmethod
    def read(cls, request: RequestRecord, volatility: Volatility, time: datetime) -> "ModelRequest":
        shape = canonical(request, volatility)
        conversation, settings = split_request(shape["path"], shape["query"], object_at(shape, "body"))
        conversation = _without_tool_lists(conversation, settings.tools)
        return cls(
            shape | {"path": without_model(shape["path"]), "query": {}, "body": conversation}, settings, time
        )

    @classmethod
    def of(cls, exchange: ExchangeRecord, volatility: Volatility) -> "ModelRequest":
        return cls.read(exchange.forwarded or exchange.request, volatility, time_of(exchange))

    @property
    def route(self) -> tuple[str, str, str]:
        return self.shape["method"], self.shape["host"], self.shape["path"]

    @cached_property
    def role(self) -> str:
        """Tells apart the parts of one agent, such as its router and its worker, by their prompts and tools."""
        return outline({"system": self.settings.system, "tools": sorted(self.settings.tools)})

    @cached_property
    def opening(self) -> str:
        return outline({"": turns_of(self.shape["body"])[:1]})

    @cached_property
    def texts(self) -> dict[str, str]:
        """Each setting, by the name that a report gives it."""
        texts = {"system prompt": self.settings.system}
        texts |= {f"tool {name}": as_text(tool) for name, tool in self.settings.tools.items()}
        return {name: without_labels(text) for name, text in (texts | self.settings.parameters).items()}


def _without_tool_lists(conversation: Object, tools: Collection[str]) -> Object:
    """Frameworks answer a call to an unknown tool with the names of the known ones, and a new tool changes those."""
    if not tools:
        return conversation
    name = rf"(?:{'|'.join(map(re.escape, tools))})(?![\w-])"
    listed = re.compile(rf"((?:[Aa]vailable tools|one of)\W{{1,6}}){name}(?:\W{{1,8}}{name})*")

    def without(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: without(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(without, value))
        return listed.sub(r"\1<tools>", value) if isinstance(value, str) else value

    return object_at(without(conversation))


def is_model_call(exchange: ExchangeRecord) -> bool:
    """False for embeddings, which are of no use with another model."""
    return isinstance(DIALECTS.get(exchange.dialect), ModelDialect) and not is_for_embeddings(
        exchange.request
    )


def is_for_embeddings(request: RequestRecord) -> bool:
    return "embed" in without_model(request.path).rpartition("/")[2].lower()


def counterparts[T](sent: ModelRequest, recorded: dict[T, ModelRequest]) -> list[T]:
    """The requests that the same part of the agent made: those with its prompt and tools, or else its opening."""
    on_route = {key: each for key, each in recorded.items() if each.route == sent.route}
    same_role = [key for key, each in on_route.items() if each.role == sent.role]
    return same_role or [key for key, each in on_route.items() if each.opening == sent.opening]


def distance(old: ModelRequest, new: ModelRequest, learned: Collection[str]) -> tuple[int, int]:
    """How many words changed in the prompt and the tools, and how many in the parameters."""
    sizes = [0, 0]
    for name, before, after in _changed(old, new, learned):
        is_parameter = name in old.settings.parameters or name in new.settings.parameters
        sizes[is_parameter] += sum(len(gone) + len(come) for _, gone, come, _ in _passages(before, after))
    return sizes[0], sizes[1]


def edits_between(old: ModelRequest, new: ModelRequest, learned: Collection[str]) -> tuple[str, ...]:
    """One line for each setting that changed, in the notation of `git diff --word-diff`."""
    lines = []
    for name, before, after in _changed(old, new, learned):
        if name.startswith("tool ") and not (before and after):
            lines.append(f"{name}: {'added' if after else 'removed'}")
        elif name in old.settings.parameters or name in new.settings.parameters:
            lines.append(f"{name}: {_marked(before, after)}")
        else:
            passages = [
                f"{''.join(left)} {_marked(''.join(gone), ''.join(come))}{''.join(right)}"
                for left, gone, come, right in _passages(before, after)
            ]
            more = len(passages) - _PASSAGES_SHOWN
            shown = " … ".join(" ".join(each.split()) for each in passages[:_PASSAGES_SHOWN])
            lines.append(f"{name}: {shown}" + f" … and {more} more" * (more > 0))
    return tuple(lines)


def _changed(
    old: ModelRequest, new: ModelRequest, learned: Collection[str]
) -> Iterator[tuple[str, str, str]]:
    """Each setting that differs, without the words that change in every run."""
    for name in old.texts | new.texts:
        if old.texts.get(name) != new.texts.get(name):
            before, after = (
                masked(each.texts.get(name, ""), name, each.time, learned)[0] for each in (old, new)
            )
            if before != after:
                yield name, before, after


def _marked(gone: str, come: str) -> str:
    gone, come = (excerpt(text.strip(), 160) for text in (gone, come))
    return (f"[-{gone}-]" * bool(gone) + f"{{+{come}+}}" * bool(come)) or "(spacing)"


@lru_cache(maxsize=64)
def _passages(before: str, after: str) -> list[tuple[list[str], list[str], list[str], list[str]]]:
    """For each change: the words before it, those that went, those that came, and the words after it."""
    old, new = _TOKEN.findall(before), _TOKEN.findall(after)
    matcher = difflib.SequenceMatcher(None, [each.strip() for each in old], [each.strip() for each in new])
    return [
        (
            new[max(0, start - _CONTEXT_TOKENS) : start],
            old[first:last],
            new[start:end],
            new[end:][:_CONTEXT_TOKENS],
        )
        for kind, first, last, start, end in matcher.get_opcodes()
        if kind != "equal"
    ] or [([], [], [], [])]
