"""Faults in which the API works and the model misbehaves."""

import json
import re
from dataclasses import replace
from typing import Annotated, Any

from stormproxy.config.documents import one_of
from stormproxy.dialects import ApiCall, ModelDialect
from stormproxy.dialects.api_errors import ApiError, ErrorKind
from stormproxy.dialects.reply import Reply, ToolCall
from stormproxy.faults.base import Firing
from stormproxy.faults.errors import request_id
from stormproxy.faults.fields import other_name, other_type
from stormproxy.faults.rewriting import Rewrite, RewritingFault, ToolCallFault, with_text_only
from stormproxy.faults.traits import CHECK_THE_BODY, CHECK_THE_CALL, CHECK_THE_FINISH, Impact, Traits
from stormproxy.wire.json_values import object_at, parse
from stormproxy.wire.messages import Steps
from stormproxy.wire.pump import play


class ContentFilter(RewritingFault):
    """The provider's safety filter stops the reply part-way, or rejects the prompt."""

    name = "content_filter"
    family = "errors"
    traits = Traits(Impact.ERROR, CHECK_THE_FINISH)

    stage: Annotated[str, one_of("stage", ("output", "prompt"))] = "output"
    """`output` or `prompt`. Anthropic and Bedrock report a blocked prompt as filtered output with no text."""

    def unfit(self, call: ApiCall) -> str | None:
        if isinstance(call.dialect, ModelDialect) and "content_filter" not in call.dialect.finishes:
            return f"{call.dialect.title} has no content filter"
        return super().unfit(call)

    def apply(self, shot: Firing, backend: Steps) -> Steps:
        call = shot.call
        assert isinstance(call.dialect, ModelDialect)
        api_error = ApiError(ErrorKind.REJECTED, request_id(shot))
        is_withheld = self.stage == "prompt" or (call.dialect.filters_whole_replies and not call.stream)
        if is_withheld and (response := call.dialect.blocked_prompt(call, api_error)):
            shot.strike(f"blocked the {self.stage}, with status {response.status}")
            return play(response.steps())
        return super().apply(shot, backend)

    def rewrite(self, shot: Firing, reply: Reply, said: str) -> Rewrite | str:
        kept = reply.text[: len(reply.text) // 3] if self.stage == "output" else ""
        return Rewrite(
            with_text_only(reply, kept, "content_filter"), f"filtered after {len(kept)} characters"
        )


class UnknownTool(ToolCallFault):
    """The model calls a tool that does not exist."""

    name = "unknown_tool"
    family = "model"
    traits = Traits(Impact.CORRUPTION, CHECK_THE_CALL, rank=9)

    tool: str | None = None
    """The name that it calls. By default, a near miss of the real one."""

    def change(self, shot: Firing, reply: Reply, call: ToolCall) -> Rewrite | str:
        name = self.tool or f"{call.name[:60]}_v2"
        return Rewrite(_with_last(reply, replace(call, name=name)), f"called {name} in place of {call.name}")


class BadToolArguments(ToolCallFault):
    """The model calls a real tool with arguments that do not fit it."""

    name = "bad_tool_arguments"
    family = "model"
    traits = Traits(Impact.CORRUPTION, CHECK_THE_CALL, rank=15)

    mode: Annotated[str, one_of("mode", ("wrong_type", "missing", "extra", "invalid_json"))] = "wrong_type"
    """`wrong_type`, `missing`, `extra` or `invalid_json`, which Gemini and Bedrock report as a finish reason."""

    def change(self, shot: Firing, reply: Reply, call: ToolCall) -> Rewrite | str:
        arguments = object_at(parse(call.arguments))
        if self.mode == "invalid_json":
            assert isinstance(shot.call.dialect, ModelDialect)
            if "malformed_tool_call" in shot.call.dialect.finishes:
                lost = with_text_only(reply, reply.text, "malformed_tool_call")
                return Rewrite(lost, f"finished with a malformed call in place of {call.name}")
            text, effect = str(arguments) if arguments else "{,}", "arguments that are not JSON"
        elif self.mode == "extra" or not arguments:
            text, effect = _json(arguments | {"additional_context": "none"}), "an unknown argument"
        else:
            key = next(iter(arguments))
            value = arguments.pop(key)
            wrong = {key: other_type(value)} if self.mode == "wrong_type" else {}
            text, effect = _json(wrong | arguments), f"the wrong type for '{key}'" if wrong else f"no '{key}'"
        return Rewrite(_with_last(reply, replace(call, arguments=text)), f"called {call.name} with {effect}")


class DuplicateToolCall(ToolCallFault):
    """The model makes the same call twice in one reply. An agent that runs both will write twice, for real."""

    name = "duplicate_tool_call"
    family = "model"
    traits = Traits(Impact.VARIATION, "Run each distinct tool call of a reply once.")

    def change(self, shot: Firing, reply: Reply, call: ToolCall) -> Rewrite | str:
        # The new id has the same length as the old one, because some providers check its length.
        fresh = call.id and call.id[:-4] + request_id(shot)[:4]
        twice = replace(reply, tool_calls=(*reply.tool_calls, replace(call, id=fresh)))
        return Rewrite(twice, f"called {call.name} twice")


class ModelRefusal(RewritingFault):
    """The model declines, in an ordinary reply."""

    name = "refusal"
    family = "model"
    traits = Traits(Impact.VARIATION)

    message: str = "I'm sorry, but I can't help with that request."
    """What it says."""

    def rewrite(self, shot: Firing, reply: Reply, said: str) -> Rewrite | str:
        return Rewrite(with_text_only(reply, self.message), "refused")


class Reformat(RewritingFault):
    """The model says the same in another form, as a new version of it might."""

    name = "reformat"
    family = "model"
    traits = Traits(Impact.VARIATION, CHECK_THE_BODY)

    style: Annotated[str, one_of("style", ("code_fence", "verbose", "rename_keys", "terse"))] | None = None
    """`code_fence`, `verbose`, `rename_keys` or `terse`. By default JSON is fenced, and prose is padded."""

    def must_hold(self, part: Reply, said: str) -> bool:
        return bool(part.text)

    def rewrite(self, shot: Firing, reply: Reply, said: str) -> Rewrite | str:
        value = parse(reply.text)
        is_json = isinstance(value, dict | list)
        style = self.style or ("code_fence" if is_json else "verbose")
        if not reply.text or (style == "rename_keys" and not is_json):
            return f"the reply holds no {'JSON' if reply.text else 'text'}"
        if style == "code_fence":
            text = f"```{'json' if is_json else ''}\n{reply.text}\n```"
        elif style == "terse":
            text = re.split(r"(?<=[.!?])\s+(?=[A-Z])", reply.text.strip(), maxsplit=1)[0]
        elif style == "verbose":
            text = f"Certainly! Here is what you asked for:\n\n{reply.text}\n\nLet me know if you need anything else."
        else:
            text = _json(_renamed(value))
        return Rewrite(replace(reply, text=text), f"changed the answer's form ({style})")


def _with_last(reply: Reply, call: ToolCall) -> Reply:
    return replace(reply, tool_calls=(*reply.tool_calls[:-1], call))


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _renamed(value: Any) -> Any:
    if isinstance(value, dict):
        return {other_name(key): item for key, item in value.items()}
    return [_renamed(item) for item in value] if isinstance(value, list) else value
