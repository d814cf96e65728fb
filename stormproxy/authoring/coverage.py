"""Which of a project's interfaces the scenarios touch."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase

from stormproxy.authoring.catalogue import Catalogue
from stormproxy.authoring.interfaces import Interface
from stormproxy.checks.invariants.traffic import ToolCalled
from stormproxy.checks.invariants.trajectory import ToolCalls
from stormproxy.core.text import percent
from stormproxy.history.words import stems_in
from stormproxy.suites.scenario_files import AnyScenario
from stormproxy.suites.steps import StepScenario


def uses(catalogue: Catalogue, scenarios: Sequence[AnyScenario]) -> Counter[str]:
    """For each interface, how many scenarios' main steps touch it."""
    counts = Counter(dict.fromkeys(catalogue.interfaces, 0))
    for scenario in scenarios:
        if isinstance(scenario, StepScenario):
            counts.update({found.name for step in scenario.steps if (found := catalogue.interface_of(step))})
    return counts


def least_tested(
    catalogue: Catalogue, scenarios: Sequence[AnyScenario], category: str, transports: Collection[str]
) -> list[Interface]:
    """The interfaces to offer for a new scenario. Those of its category come first, and among them the writes."""
    counts, every = uses(catalogue, scenarios), list(catalogue.interfaces.values())
    touched = +uses(catalogue, [each for each in scenarios if each.category == category])
    resources, words = {catalogue.interfaces[name].resource for name in touched}, stems_in(category)

    def rank(each: Interface) -> tuple[object, ...]:
        is_named = each.resource in words or not words.isdisjoint(stems_in(" ".join([each.name, *each.tags])))
        is_known = bool(each.is_described or each.samples)
        is_recorded = "agent" not in transports or any(sample.recording for sample in each.samples)
        order = ("create", "change", "read", "remove").index(each.action)
        # Emptying a whole collection is nothing to try unasked.
        is_sweeping = each.method == "DELETE" and not each.arguments
        relevance = (
            not is_recorded,
            is_sweeping,
            "db" in transports and not each.writes,
            each.resource not in words,
            not is_named,
            each.resource not in resources,
        )
        return (*relevance, not is_known, counts[each.name], order)

    return sorted([each for each in every if each.transport in transports] or every, key=rank)


def _expected_tools(scenarios: Sequence[AnyScenario]) -> set[str]:
    """The tools that conversations expect the agent to call. A name may be a glob."""
    checks = [check for each in scenarios for check in getattr(each, "checks", ()) if not check.forbids]
    names = {call.name for check in checks if isinstance(check, ToolCalls) for call in check.expected}
    return names | {check.tool for check in checks if isinstance(check, ToolCalled)}


def _called(tools: Collection[str], scenarios: Sequence[AnyScenario]) -> set[str]:
    globs = _expected_tools(scenarios)
    return {name for name in tools if any(fnmatchcase(name.lower(), glob.lower()) for glob in globs)}


def coverage_lines(
    catalogue: Catalogue, scenarios: Sequence[AnyScenario], known_tools: Collection[str] = ()
) -> Iterator[str]:
    counts, interfaces = uses(catalogue, scenarios), catalogue.interfaces
    has_conversations = not all(isinstance(each, StepScenario) for each in scenarios)
    named = {each for each in _expected_tools(scenarios) if "*" not in each}
    tools = sorted({*known_tools, *named}) if has_conversations else []
    yield f"{'Category':<28}{'Scenarios':>9}{'Interfaces':>12}{'Coverage':>10}{'Of all':>9}"
    for category, number in sorted(Counter(each.category for each in scenarios).items()):
        own = [each for each in scenarios if each.category == category]
        touched = +uses(catalogue, own)
        resources = {interfaces[name].resource for name in touched}
        related = (
            sum(each.resource in resources for each in interfaces.values()) if touched else len(interfaces)
        )
        has_steps = [isinstance(each, StepScenario) for each in own]
        of_tools, covered = 0 if all(has_steps) else len(tools), len(touched) + len(_called(tools, own))
        wholes = (related * any(has_steps) + of_tools, len(interfaces) + len(tools))
        share, of_all = (percent(covered / whole if whole else None) for whole in wholes)
        yield f"{category:<28}{number:>9}{covered:>12}{share:>10}{of_all:>9}"
    yield ""
    yield "Coverage counts the interfaces of a category's own resources or, for conversations, the tools."
    called = _called(tools, scenarios)
    if tools:
        share = percent(len(called) / len(tools))
        yield f"{len(called)} of {len(tools)} tools are expected by a conversation ({share})."
    if counts:
        yield f"{len(+counts)} of {len(counts)} interfaces are touched ({percent(len(+counts) / len(counts))})."
    else:
        yield "No descriptor declares any interface."
    untouched = [name for name, count in counts.items() if not count] + [
        each for each in tools if each not in called
    ]
    if untouched:
        yield from ("No scenario touches:", *(f"  {name}" for name in untouched))
