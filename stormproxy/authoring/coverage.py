"""Which of a descriptor's interfaces the scenarios touch."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from stormproxy.core.text import percent
from stormproxy.suites.descriptors import Descriptor
from stormproxy.suites.scenario_files import AnyScenario
from stormproxy.suites.steps import ScenarioStep, StepScenario


def uses(descriptor: Descriptor, scenarios: Sequence[AnyScenario]) -> Counter[str]:
    """For each interface, how many scenarios' main steps touch it."""
    names = list(descriptor.interfaces)
    counts = Counter(dict.fromkeys(names, 0))
    for scenario in scenarios:
        if isinstance(scenario, StepScenario):
            counts.update({name for step in scenario.steps if (name := _interface_of(step, names))})
    return counts


def _interface_of(step: ScenarioStep, names: list[str]) -> str | None:
    """The most specific interface that the step calls. For example, /locks/active wins over /locks/{id}."""
    if step.transport == "cli":
        words = " ".join(
            ["cli:" + (step.command or " ".join(step.args)), *(step.args if step.command else ()), ""]
        )
        return max((name for name in names if words.startswith(f"{name} ")), key=len, default=None)
    if step.transport not in ("http", "mcp"):
        return None
    asked = (
        f"mcp:{step.tool}"
        if step.transport == "mcp"
        else f"{step.method.upper()} {(step.endpoint or '').partition('?')[0]}"
    )
    fit = (
        name
        for name in names
        if re.fullmatch(".+".join(map(re.escape, re.split(r"\{\w+(?::\w+)?\}", name))), asked)
    )
    return min(fit, key=lambda name: (name.count("{"), -len(name)), default=None)


def coverage_lines(descriptor: Descriptor, scenarios: Sequence[AnyScenario]) -> Iterator[str]:
    counts = uses(descriptor, scenarios)
    yield f"{'Category':<28}{'Scenarios':>9}{'Interfaces':>12}"
    for category, number in sorted(Counter(each.category for each in scenarios).items()):
        touched = len(+uses(descriptor, [each for each in scenarios if each.category == category]))
        yield f"{category:<28}{number:>9}{touched:>12}"
    yield ""
    if not counts:
        yield "No descriptor declares any interface."
        return
    yield f"{len(+counts)} of {len(counts)} interfaces are touched ({percent(len(+counts) / len(counts))})."
    if untouched := [name for name, count in counts.items() if not count]:
        yield from ("No scenario touches:", *(f"  {name}" for name in untouched))
