"""Faults in which a reply is valid JSON of another shape."""

import random
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from stormproxy.config.documents import OneOrMany, OrElse, one_of
from stormproxy.core.text import excerpt
from stormproxy.dialects import ApiCall, ToolDialect
from stormproxy.dialects.framing import Event
from stormproxy.faults.base import Fault, Firing, needs_llm
from stormproxy.faults.editing import edit_events
from stormproxy.faults.fields import other_name, other_type
from stormproxy.faults.incoming import Incoming
from stormproxy.faults.outputs import OutputFault
from stormproxy.faults.traits import CHECK_THE_BODY, Impact, Traits
from stormproxy.wire.messages import Steps

_TOP_LEVEL = ""


class MissingUsage(Fault):
    """The reply does not count its tokens, as with many gateways."""

    name = "missing_usage"
    family = "malformed"
    traits = Traits(Impact.VARIATION, "Token counts are optional. Allow for their being absent or null.")

    mode: Annotated[str, one_of("mode", ("drop", "null"))] = "drop"
    """`drop` leaves the usage out, and `null` keeps it with every count null."""

    @model_validator(mode="before")
    @classmethod
    def _null_is_a_mode(cls, data: Any) -> Any:
        """Restore `mode: null`, which YAML reads as no value at all."""
        return data | {"mode": "null"} if isinstance(data, dict) and data.get("mode", "") is None else data

    def unfit(self, call: ApiCall) -> str | None:
        return needs_llm(call)

    async def apply(self, shot: Firing, backend: Steps) -> Steps:
        def edit(event: Event) -> str | None:
            if self.mode == "null":
                return _null_counts(shot.call, event)
            slots = shot.call.dialect.usage_slots(event)
            for slot in slots:
                del slot.holder[slot.key]
            return "left out the token counts" if slots else None

        async for step in edit_events(
            shot, await Incoming.open(shot, backend), edit, "no tokens were counted"
        ):
            yield step


def _null_counts(call: ApiCall, event: Event) -> str | None:
    def nulled(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: nulled(item) for key, item in value.items()}
        return None if type(value) is int else value

    slots = call.dialect.usage_slots(event)
    for slot in slots:
        slot.put(nulled(slot.value))
    return "made the token counts null" if slots else None


def _names(value: object) -> object:
    return ([_TOP_LEVEL] if value else []) if isinstance(value, bool) else value


def _renamings(value: object) -> object:
    value = _names(value)
    if isinstance(value, str):
        return {value: ""}
    return dict.fromkeys(map(str, value), "") if isinstance(value, list) else value


Fields = Annotated[tuple[str, ...], OneOrMany, BeforeValidator(_names), OrElse(("boolean",))]
Renamings = Annotated[dict[str, str], BeforeValidator(_renamings), OrElse(("array", "string", "boolean"))]


class SchemaDrift(OutputFault):
    """Fields change, as after an API upgrade. By default a tool's are renamed, and a model's token counts null.

    A field is named by a glob for its key, at any depth, or for a dotted path. `true` means the top level.
    """

    name = "schema_drift"
    family = "malformed"
    needs_tool_name = True
    every_part = True
    why_not = "no such field was there"
    traits = Traits(Impact.VARIATION, CHECK_THE_BODY)

    rename: Renamings = Field(default_factory=dict)
    """Old names with their new ones, or a list of names to change as an API might."""
    drop: Fields = ()
    """Fields to leave out."""
    null: Fields = ()
    """Fields to make null."""
    retype: Fields = ()
    """Fields to give another type: numbers become text, and text a list."""

    @model_validator(mode="before")
    @classmethod
    def _null_is_a_key(cls, data: Any) -> Any:
        """Restore the key `null:`, which YAML reads as no key at all."""
        if not isinstance(data, dict):
            return data
        return {"null" if key is None else key: value for key, value in data.items()}

    def unfit(self, call: ApiCall) -> str | None:
        return None

    def edit_event(self, shot: Firing, event: Event) -> str | None:
        if isinstance(shot.call.dialect, ToolDialect):
            return super().edit_event(shot, event)
        if not self._names_fields:
            return _null_counts(shot.call, event)
        changed = self.change(shot, event.data, shot.random)
        return changed and changed[1]

    def change(self, shot: Firing, value: Any, source: random.Random) -> tuple[Any, str] | None:
        done: dict[str, None] = {}
        self._drift(value, "", done)
        return (value, excerpt(", ".join(done), 120)) if done else None

    @property
    def _names_fields(self) -> bool:
        return bool(self.rename or self.drop or self.null or self.retype)

    def _drift(self, value: Any, parent: str, done: dict[str, None]) -> None:
        for item in value if isinstance(value, list) else ():
            self._drift(item, parent, done)
        if not isinstance(value, dict):
            return
        fields = list(value.items())
        value.clear()
        for key, item in fields:
            path = f"{parent}.{key}"
            self._drift(item, path, done)
            if _naming(self.drop, path) is not None:
                done[f"dropped {key}"] = None
                continue
            if item is not None and _naming(self.null, path) is not None:
                item, done[f"made {key} null"] = None, None
            elif _naming(self.retype, path) is not None:
                item, done[f"retyped {key}"] = other_type(item), None
            glob = _naming(tuple(self.rename) if self._names_fields else (_TOP_LEVEL,), path)
            if glob is not None:
                old, key = key, self.rename.get(glob) or other_name(key)
                done[f"renamed {old} to {key}"] = None
            value[key] = item


def _naming(globs: tuple[str, ...], path: str) -> str | None:
    """The first glob that names the field."""
    fits = (glob for glob in globs if (fnmatchcase(path, f"*.{glob}") if glob else path.count(".") == 1))
    return next(fits, None)
