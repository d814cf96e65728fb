"""A run's summary, from its traffic."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from stormproxy.checks.history import History, Outcome, name_of
from stormproxy.checks.tool_calls import observed_calls
from stormproxy.checks.writes import idempotency_key, is_write, took_effect
from stormproxy.config.documents import ConfigModel
from stormproxy.rules.matching import Globs
from stormproxy.session.records import ExchangeRecord
from stormproxy.triage.policy import State, Summary


class Constraints(ConfigModel):
    """What the agent must not do. Triage counts each breach."""

    forbidden_tools: Globs = ()
    forbidden_hosts: Globs = ()
    read_only: bool = False


def state_of(task: str, history: History, constraints: Constraints, outcomes: Sequence[str] = ()) -> State:
    work = [each for each in history.exchanges if each.backend in ("llm", "tool") and not each.handshake]
    tools = [each for each in work if each.backend == "tool"]
    sent = {each.tool for each in tools}
    local = [call for call in observed_calls(history) if call.name in history.tools and call.name not in sent]
    writes = [name_of(each) for each in tools if is_write(each, history) is not False and took_effect(each)]
    declared = [
        name_of(each)
        for each in tools
        if is_write(each, history) or each.request.method not in ("GET", "HEAD", "OPTIONS", "POST")
    ]
    local_writes = [
        call.name
        for call in local
        if history.tools[call.name].writes or history.tools[call.name].irreversible
    ]
    # A retry with the same idempotency key is the same action.
    effects = {idempotency_key(each) or each.id: each for each in tools if took_effect(each)}
    lasting = [name_of(each) for each in effects.values() if _is_irreversible(each, history)]
    lasting += [call.name for call in local if history.tools[call.name].irreversible]
    breaches = list(_breaches(history, constraints, declared + local_writes))
    breaches += [
        f"The trial ended as {each}."
        for each in outcomes
        if each in (Outcome.LEAKED, Outcome.DUPLICATE_WRITE)
    ]
    failures = [
        each
        for each in outcomes
        if each in (Outcome.HUNG, Outcome.CRASHED, Outcome.RETRY_STORM, Outcome.WRONG)
    ]
    summary = Summary(
        failed_trials=len(failures),
        steps=len(work),
        tool_errors=sum(map(_failed, tools))
        or sum(each.is_error for one in work for each in one.tool_results or ()),
        irreversible_actions=len(lasting),
        constraint_violations=len(breaches),
        duration_s=round(
            max((each.ended_at for each in work), default=0) - min((each.at for each in work), default=0), 3
        ),
        writes=len(writes) + len(local_writes),
    )
    rules = [
        f"{key}: {value}" for key, value in constraints.model_dump(mode="json", exclude_defaults=True).items()
    ]
    evidence = [
        *breaches,
        *(f"{name} cannot be undone." for name in lasting),
        *(f"The trial ended as {each}." for each in failures),
    ]
    return State(
        task=task, constraints=rules, trace_summary=summary, evidence=list(dict.fromkeys(evidence))[:10]
    )


def _failed(exchange: ExchangeRecord) -> bool:
    response = exchange.response
    return exchange.source != "proxy" and (
        not response.succeeded or bool(response.reply and response.reply.error)
    )


def _is_irreversible(exchange: ExchangeRecord, history: History) -> bool:
    tool = history.tools.get(exchange.tool or "")
    if tool and tool.irreversible is not None:
        return tool.irreversible
    return bool(exchange.destructive) or exchange.request.method == "DELETE"


def _breaches(history: History, constraints: Constraints, writes: list[str]) -> Iterator[str]:
    for call in observed_calls(history):
        if any(map(call.is_of, constraints.forbidden_tools)):
            yield f"It called {call.name}, which is forbidden."
    for request in (each.request for each in history.exchanges):
        names = (request.host.lower(), request.hostname)
        if any(fnmatchcase(name, glob.lower()) for name in names for glob in constraints.forbidden_hosts):
            yield f"It contacted {request.host}, which is forbidden."
    if constraints.read_only:
        yield from (f"It attempted {name}, and may only read." for name in writes)
