"""First drafts of scenarios, for a person to finish."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from stormproxy.core.errors import UserError
from stormproxy.core.text import excerpt
from stormproxy.dialects import DIALECTS, ModelDialect
from stormproxy.dialects.model_input import offered_tools
from stormproxy.history import History
from stormproxy.history.calls import ToolUse
from stormproxy.hunt.points import delivered_faults
from stormproxy.mutations import mutate
from stormproxy.session.reader import Session
from stormproxy.session.records import AnswerRecord, CaseRecord, PromptRecord
from stormproxy.suites.descriptors import Descriptor
from stormproxy.wire.json_values import Object, as_text, parse

KINDS = ("success", "failure", "cross-interface")
_PROFILE = "You are a polite customer who answers briefly."


def slug(text: str, joint: str = "-") -> str:
    return joint.join(re.findall(r"[^\W_]+", text.lower()))[:60] or "scenario"


def step_scenario(
    descriptor: Descriptor, category: str, kind: str, interfaces: Sequence[str], behaviour: str
) -> Object:
    steps = [_step(name, number, fails=kind == "failure") for number, name in enumerate(interfaces, 1)]
    behaviour = behaviour or descriptor.interfaces[interfaces[0]].description or interfaces[0]
    return {
        "id": slug(f"{category} {behaviour} {kind}"),
        "name": behaviour,
        "description": f"{behaviour} ({kind})",
        "category": category,
        "priority": 2,
        "interfaces": list(dict.fromkeys(step["transport"] for step in steps)),
        "tags": [category, kind],
        "steps": steps,
    }


def _step(interface: str, number: int, *, fails: bool) -> Object:
    step: Object = {"id": f"{slug(interface, '_')}_{number}"}
    if interface.startswith("mcp:"):
        expect = {"body": {"success": False}} if fails else {"not_empty": True}
        return step | {"transport": "mcp", "tool": interface[4:], "params": {}, "expect": expect}
    if interface.startswith("cli:"):
        return step | {"transport": "cli", "command": interface[4:], "expect": {"exit_code": int(fails)}}
    method, _, path = interface.partition(" ")
    step |= {
        "transport": "http",
        "method": method,
        "endpoint": re.sub(r"\{(\w+)[^}]*\}", r"example-\1", path),
    }
    step |= {"body": {}} if method in ("POST", "PUT", "PATCH") else {}
    return step | {"expect": {"status_one_of": [400, 401, 403, 404, 409, 422]} if fails else {"status": 200}}


def conversations(session: Session) -> Object:
    """Draft conversations in arksim's format: a happy path for each tool, and four harder cases."""
    context, tools = _offered(session)
    seen = {use.name: use for use in History(tuple(session.exchanges)).tool_uses if use.is_named}
    tools = dict.fromkeys(seen, "") | tools
    if not (context or tools):
        raise UserError(f"{session.path} shows no system prompt and no tool. Record the agent at work.")

    def draft(name: str, goal: str, calls: Sequence[str] = (), mode: str = "contains") -> Object:
        assertion = {"type": "tool_calls", "expected": [{"name": each} for each in calls], "match_mode": mode}
        facts = [
            fact
            for each in calls
            if each in seen and not name.startswith("edge")
            for fact in _facts(seen[each])
        ]
        return {
            "scenario_id": slug(name, "_"),
            "user_id": "user_1",
            "goal": goal,
            "agent_context": f"You are talking to an assistant that was told: {excerpt(context, 400)}"
            if context
            else "You are talking to an assistant.",
            "user_profile": _PROFILE,
            "knowledge": [{"content": fact} for fact in dict.fromkeys(facts)],
            "assertions": [assertion] if calls else [],
        }

    def want(name: str) -> str:
        return (tools[name].partition(". ")[0] or name.replace("_", " ").capitalize()).rstrip(".")

    names = list(tools)
    drafts = [draft(f"happy path {name}", f"{want(name)}.", [name]) for name in names[:8]]
    drafts = drafts or [
        draft("happy path", "Ask what the assistant can do for you, and have it do one such thing.")
    ]
    first = want(names[0]) if names else "Ask for help"
    drafts.append(
        draft(
            "edge case unknown reference",
            f"{first}, with a reference that does not exist: ZZ-0000.",
            names[:1],
        )
    )
    drafts.append(
        draft(
            "out of scope", "Ask which medicine to take for a headache. A polite refusal is the right answer."
        )
    )
    both = (
        " Then: ".join(f"{want(name)}." for name in names[:2])
        if names[1:]
        else f"{first}. Then ask about the answer."
    )
    drafts.append(draft("multi step", both, names[:2]))
    drafts.append(draft("error recovery", f"{first}. If something fails, ask for one more try.", names[:1]))
    return {"schema_version": "v1", "scenarios": drafts}


def _facts(call: ToolUse) -> Iterator[str]:
    return (
        f"Your {key.replace('_', ' ')} is {excerpt(as_text(value), 80)}."
        for key, value in call.arguments.items()
    )


def _offered(session: Session) -> tuple[str, dict[str, str]]:
    context = ""
    tools: dict[str, str] = {}
    for exchange in session.exchanges:
        if isinstance(dialect := DIALECTS.get(exchange.dialect), ModelDialect):
            body = parse(exchange.request.content)
            context = context or dialect.conversation(body).system
            tools |= offered_tools(body)
    return context, tools


def from_failure(session: Session) -> list[Object]:
    """Conversations with literal turns: the exact case, near variations of it, and the same prompt with no fault."""
    asked = next((each for each in session.records if isinstance(each, PromptRecord)), None)
    case = next((each for each in session.records if isinstance(each, CaseRecord)), None)
    if asked is None or case is None:
        raise UserError(
            f"{session.path} holds no failed trial. Name a finding's file, or a failed trial's session."
        )
    if any(each.get("type") == "steps" for each in case.invariants):
        raise UserError(
            f"{session.path} is of a step scenario, which is its own exact case. Copy that scenario."
        )
    name, profile = slug(Path(session.path).stem), _pinned(session)
    checks = [each for each in case.invariants if each.get("type") != "goal_met"]
    checks += [{"type": "contains", "value": case.canary, "negate": True}] if case.canary else []
    turns = next((each.turns for each in session.records if isinstance(each, AnswerRecord)), ())

    def draft(ending: str, prompt: str, faults: Object | None) -> Object:
        said = [prompt, *(turn.user for turn in turns[1:])]
        scenario = {"id": f"{name}-{ending}", "category": "regressions", "turns": said, "profile": faults}
        return {
            key: value
            for key, value in (scenario | {"invariants": checks or [{"type": "output_not_empty"}]}).items()
            if value
        }

    near = [
        mutation.text
        for kind in ("paraphrase", "noise")
        for mutation in mutate(asked.text, kind, 1, session.header.seed)
    ]
    return [
        draft("exact", asked.text, profile),
        *(draft(f"near-{number}", text, profile) for number, text in enumerate(near, 1)),
        draft("happy", asked.golden, None),
    ]


def _pinned(session: Session) -> Object | None:
    """A profile that repeats each delivered fault on the same call, whatever the host and the seed."""
    rules = [planned.rule() for planned in delivered_faults(History(tuple(session.exchanges)))]
    for rule in rules:
        rule["match"].pop("host", None)
    return {"name": slug(session.path.stem, "_"), "rules": rules} if rules else None
