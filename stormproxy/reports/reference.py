"""Describes faults and profiles from their definitions."""

import inspect
import itertools
import json
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

from stormproxy.config.documents import ConfigModel
from stormproxy.core.text import printable
from stormproxy.faults import FAULTS, Fault
from stormproxy.reports.meanings import meanings_of
from stormproxy.rules.profile import Profile

_WIDTH = 100


class Parameter(NamedTuple):
    name: str
    default: str
    meaning: str


def summary_of(fault: type[Fault]) -> str:
    return " ".join((inspect.getdoc(fault) or "").split())


def parameters_of(fault: type[Fault]) -> list[Parameter]:
    defaults = fault.model_construct().model_dump(mode="json")
    return [
        Parameter(name, _show(defaults.get(name)), " ".join(meaning.split()))
        for name, meaning in meanings_of(fault).items()
    ]


def by_family(faults: list[type[Fault]]) -> Iterator[tuple[str, list[type[Fault]]]]:
    order = list(dict.fromkeys(fault.family for fault in faults))
    faults = sorted(faults, key=lambda fault: order.index(fault.family))
    for family, members in itertools.groupby(faults, key=lambda fault: fault.family):
        yield family, list(members)


def list_faults() -> str:
    usable, problems = FAULTS.usable()
    lines = []
    for family, faults in by_family(usable):
        lines.append(family)
        for fault in faults:
            names = ", ".join(fault.model_fields)
            lines.append(_entry(fault.name, summary_of(fault) + (f" [{names}]" if names else "")))
    return "\n".join([*lines, "", *problems, "`stormproxy faults NAME` explains a fault's parameters."])


def describe_fault(fault: type[Fault]) -> str:
    lines = [textwrap.fill(f"{fault.name}: {summary_of(fault)}", _WIDTH)]
    for name, default, meaning in parameters_of(fault):
        lines.append(_entry(name, meaning + (f" Default: {default}." if default else "")))
    return "\n".join(lines)


def describe_profile(profile: Profile) -> str:
    heading = printable(" ".join(f"{profile.name}: {profile.description}".split()).removesuffix(":"))
    lines = [textwrap.fill(heading, _WIDTH, subsequent_indent="  ")]
    if profile.scope:
        lines.append(printable(f"  Only for {profile.scope}:"))
    for rule in profile.rules:
        parts = [("with", rule.fault), ("on", rule.match), ("when", rule.when)]
        words = [f"{label} {settings}" for label, part in parts if (settings := _settings(part))]
        lines.append(_entry(f"- {rule.kind}", printable("; ".join(words) or "always")))
    return "\n".join(lines)


def _settings(section: ConfigModel) -> str:
    given = section.model_dump(mode="json", exclude_unset=True)
    return " ".join(f"{key}={_show(value)}" for key, value in given.items())


def _show(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_show, value))
    return value if isinstance(value, str) else "" if value in (None, {}) else json.dumps(value)


def _entry(name: str, text: str) -> str:
    return textwrap.fill(text, _WIDTH, initial_indent=f"  {name:<21} ", subsequent_indent=" " * 24)
