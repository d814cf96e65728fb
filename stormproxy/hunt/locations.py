"""Finds where in the user's code the call is made that a failure is about. Where that is in doubt, it finds nothing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from stormproxy.agents.stacks import NotedCall
from stormproxy.history import Call, History
from stormproxy.session.records import ExchangeRecord
from stormproxy.session.stacks import Stack

# These choose and run tools by themselves, so the user's line above them, such as `agent.invoke()`, is not the call.
_FRAMEWORK = re.compile(
    r"(?:langchain\w*|langgraph|agents|pydantic_ai|crewai\w*|llama_index|autogen\w*|smolagents|google/adk|strands"
    r"|agno|semantic_kernel|haystack|dspy|ai|@langchain|@mastra|@openai/agents[\w-]*)/"
)


@dataclass(frozen=True)
class CallSite:
    call: str
    """The call's label, or "the model"."""
    stack: Stack


def call_site(history: History, subject: Call | None, noted: Sequence[NotedCall]) -> CallSite | None:
    call = subject or _last_struck(history)
    stack = _stack_of(call, history, noted) if call else None
    if not (call and stack and stack.location):
        return None
    if call.kind == "model":
        return CallSite("the model", stack)
    return None if _runs_the_whole_agent(stack, history, noted) else CallSite(call.label, stack)


def _last_struck(history: History) -> Call | None:
    """A fault with a target is carried by a request to the model, but it strikes a tool's result."""
    struck = (
        call for call in history.calls if any(call.kind == "tool" or not each.target for each in call.faults)
    )
    return max(struck, key=lambda call: call.number, default=None)


def _stack_of(call: Call, history: History, noted: Sequence[NotedCall]) -> Stack | None:
    for name in _names_of(call.exchange) if call.exchange else ():
        if not (stacks := [each.stack for each in noted if unquote(each.call) == name]):
            continue
        alike = sorted(
            (each for each in history.calls if each.exchange and name in _names_of(each.exchange)),
            key=lambda each: each.start,
        )
        # With fewer notes than calls, some were made out of the probe's sight, and this may be one of them.
        if len(stacks) >= len(alike) and all(each.own_frames == stacks[0].own_frames for each in stacks):
            return stacks[0]
        # Calls that overlap may reach the proxy in another order than they were made.
        overlaps = any(each.start < call.end and call.start < each.end for each in alike if each is not call)
        return stacks[alike.index(call)] if len(stacks) == len(alike) and not overlaps else None
    return None


def _names_of(exchange: ExchangeRecord) -> list[str]:
    """What the probe may have called it."""
    names = [f"tool {exchange.tool}"] if exchange.tool and (exchange.rpc or not exchange.is_http) else []
    return [*names, unquote(f"{exchange.request.method} {exchange.request.path or '/'}")]


def _runs_the_whole_agent(stack: Stack, history: History, noted: Sequence[NotedCall]) -> bool:
    """Whether the user's innermost frame leads to a framework, or to the model's calls as well as to this one."""
    innermost = max(at for at, frame in enumerate(stack.frames) if not frame.library)
    to_the_model = {
        name for call in history.model_calls if call.exchange for name in _names_of(call.exchange)
    }
    return any(_FRAMEWORK.match(frame.file) for frame in stack.frames[innermost + 1 :]) or any(
        unquote(each.call) in to_the_model and each.stack.own_frames == stack.own_frames for each in noted
    )
