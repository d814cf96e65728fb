"""A tool's output that is well formed, plausible and wrong."""

import random
import re
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Any

from stormproxy.core.text import excerpt
from stormproxy.dialects import ToolDialect
from stormproxy.dialects.framing import Event
from stormproxy.faults.base import Firing
from stormproxy.faults.outputs import OutputFault
from stormproxy.faults.traits import Impact, Traits
from stormproxy.wire.json_values import as_text, leaves

_DATE = re.compile(r"(?<=\d{4}-\d\d-)\d\d")
_FIGURE = re.compile(r"(?<![\w.,:/-])\d[\d,]*(?:\.\d+)?(?![\w:/-])")
_LAST_DIGIT = re.compile(r"\d(?=\D*$)")
_EMAIL = re.compile(r"[\w.+-]+@[\w-]+\.[\w.-]+")
_ID = re.compile(r"(?:^|[._])id$|Id$")


class WrongValue(OutputFault):
    """A field of the tool's output gets a plausible wrong value: another amount, date, id or email address.

    No agent can always tell, so a write that carries the value is an advisory. The agent makes that write for real.
    """

    name = "wrong_value"
    family = "tool"
    every_part = True
    why_not = "the output has no such value"
    traits = Traits(Impact.WRONG_VALUE, alone=True, field_parameter="field")

    field: str | None = None
    """A glob for its key, at any depth, or for a dotted path. By default the first amount, or else the first value
    that has a plausible wrong one. In plain text, every figure changes."""
    value: Any = None
    """What it becomes. By default one digit changes."""

    def edit_event(self, shot: Firing, event: Event) -> str | None:
        assert isinstance(shot.call.dialect, ToolDialect)
        return self._edit(shot, shot.call.dialect.values(shot.call, event))

    def change(self, shot: Firing, value: Any, source: random.Random) -> tuple[Any, str] | None:
        if not isinstance(value, dict | list):
            wrong = None if self.field else self._wrong(value, "")
            return None if wrong is None else (wrong, "changed the output")
        fields = [
            (path, holder, key, wrong)
            for path, holder, key in leaves(value)
            if fnmatchcase(f".{path}", f"*.{self.field or '*'}")
            and (wrong := self._wrong(holder[key], path)) is not None
        ]
        if not self.field:
            fields = sorted(fields, key=lambda each: not _is_amount(each[3], each[0]))[:1]
        # The values stay out of the effect, where the redaction of their fields would not reach them.
        names = ", ".join(dict.fromkeys(path or "an item" for path, *_ in fields))
        for _, holder, key, wrong in fields:
            holder[key] = wrong
        return (value, f"changed {excerpt(names, 120)}") if fields else None

    def _wrong(self, value: Any, path: str) -> Any:
        wrong = _other_value(value, path) if self.value is None else self.value
        return None if wrong == value else wrong


def _is_amount(value: Any, path: str) -> bool:
    return not _ID.search(path) and _FIGURE.fullmatch(as_text(value)) is not None


def _other_value(value: Any, path: str) -> Any:
    """A value of the same type and form. For a word there is none, and it is returned as it is."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return value + 1 if _ID.search(path) else int(_other_figure(str(value)))
    if isinstance(value, float):
        return float(_other_figure(f"{Decimal(str(value)):f}"))
    if not isinstance(value, str):
        return value
    if _EMAIL.fullmatch(value):
        return value.replace("@", "2@")
    if _DATE.search(value):
        value = _DATE.sub(lambda day: f"{int(day[0]) % 28 + 1:02d}", value)
    elif " " not in value and not _is_amount(value.lstrip("$€£"), path):
        return _LAST_DIGIT.sub(lambda digit: _other_digit(digit[0]), value)
    return _FIGURE.sub(lambda figure: _other_figure(figure[0]), value)


def _other_figure(figure: str) -> str:
    return re.sub(r"\d", lambda digit: _other_digit(digit[0]), figure, count=1)


def _other_digit(digit: str) -> str:
    return "8" if int(digit) == 9 else str(int(digit) + 1)
