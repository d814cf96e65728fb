"""Gemini's Interactions API. Its edited replies are tested with the other dialects' in test_model_faults.py."""

import json

import pytest

from stormproxy.dialects.model_input import first_prompt
from tests.support.backend import stream, whole
from tests.support.chat import event
from tests.support.offline import call_to, through
from tests.support.providers import TEXT, reply, request
from tests.support.sdks import ask

NAME = "gemini_interactions"
SAID = {"type": "text", "text": "Where is it?"}


@pytest.mark.parametrize(
    ("fault", "error", "status", "code", "is_retried"),
    [
        ("rate_limit", "RateLimitError", 429, "rate_limit_exceeded", True),
        ("quota_exhausted", "RateLimitError", 429, "quota_exceeded", True),
        ("overloaded", "InternalServerError", 503, "service_unavailable", True),
        ("server_error", "InternalServerError", 500, "api_error", True),
        ("auth_error", "AuthenticationError", 401, "authentication", False),
        ("context_overflow", "BadRequestError", 400, "invalid_request", False),
        ("content_filter", "BadRequestError", 400, "safety", False),
    ],
)
def test_exception_status_and_code(sdk, proxy, provider, fault, error, status, code, is_retried):
    with proxy.trial({"fault": fault}) as trial, pytest.raises(Exception) as raised:
        ask(sdk(NAME))
    assert (type(raised.value).__name__, raised.value.status_code) == (error, status)
    assert (raised.value.body["error"]["code"], len(trial.exchanges) > 1, provider.seen) == (
        code,
        is_retried,
        [],
    )


@pytest.mark.parametrize(
    ("rule", "finish", "text"),
    [
        ({"fault": "stream_error", "with": {"after_events": 7}}, "service_unavailable", "Your"),
        ({"fault": "error_in_200"}, "api_error", ""),
        ({"fault": "content_filter", "with": {"stage": "prompt"}}, "safety", ""),
        ({"fault": "early_end", "with": {"after_events": 7}}, None, "Your"),
        ({"fault": "odd_framing"}, "completed", TEXT),
    ],
)
def test_the_sdk_raises_nothing_for_a_stream_that_ends_badly(sdk, proxy, provider, rule, finish, text):
    provider.answer = reply(NAME, True)
    with proxy.trial(rule) as trial:
        heard = ask(sdk(NAME), True)
    assert (heard.finish, heard.text.strip(), trial.faults) == (finish, text, [rule["fault"]])
    assert ("error" in trial.exchanges[0]["response"].get("reply", {})) is (finish not in (None, "completed"))


@pytest.mark.parametrize("result", ["shipped", {"status": "shipped"}, [{"type": "text", "text": "shipped"}]])
def test_a_result_is_edited_where_the_server_keeps_the_history(sdk, proxy, provider, result):
    provider.answer, interactions = reply(NAME, tool=True), sdk(NAME).client.interactions
    with proxy.trial(
        {"fault": "tool_error", "match": {"tool": "get_order", "arguments": {"order_id": "A-*"}}}
    ):
        first = interactions.create(model="m", input="Where is it?")
        step = {"type": "function_result", "call_id": first.steps[1].id, "result": result}
        interactions.create(model="m", previous_interaction_id=first.id, input=[step])
    (sent,) = provider.seen[1].json["input"]
    assert (
        sent["is_error"] and "internal error" in str(sent["result"]) and type(sent["result"]) is type(result)
    )


def test_a_background_interaction_is_read_when_it_is_fetched(sdk, proxy, provider):
    stored = json.loads(reply(NAME).parts[0])
    earlier = [
        {"type": "user_input", "content": [SAID]},
        {"type": "function_call", "id": "c", "name": "run_by_the_server", "arguments": {}},
        {"type": "function_result", "call_id": "c", "result": "ok"},
    ]
    answers = [{"id": "v1_1", "status": "in_progress"}, stored | {"steps": earlier + stored["steps"]}]
    provider.answer = lambda seen: whole(answers[seen.method == "GET"])
    interactions = sdk(NAME).client.interactions
    with proxy.trial({"fault": "max_tokens", "with": {"tokens": 5}}) as trial:
        fetched = interactions.get(interactions.create(model="m", input="Where is it?", background=True).id)
    assert (fetched.output_text, fetched.status, len(fetched.steps)) == (TEXT[:20], "incomplete", 5)
    assert ([each["backend"] for each in trial.exchanges], trial.faults) == (["llm"] * 2, ["max_tokens"])
    assert call_to("/v1/interactions/7", method="GET").backend == "tool"


@pytest.mark.parametrize("fault", ["refusal", "content_filter"])
@pytest.mark.parametrize("has_deltas", [False, True])
def test_steps_that_the_last_event_repeats_are_edited_too(fault, has_deltas):
    final = {"event_type": "interaction.completed", "interaction": json.loads(reply(NAME).parts[0])}
    answer = stream([*reply(NAME, True).parts[: -2 if has_deltas else 1], event(final)])
    given = through({"fault": fault}, call_to(*request(NAME, True)), answer)
    assert given.delivered and b"Tuesday" not in given.body


def test_an_interaction_that_failed_is_an_error():
    failed = {"status": "failed", "errors": [{"code": "recitation", "message": "Blocked."}]}
    for body, expected in (
        (failed, ("content_filter", "Blocked.")),
        ({"status": "failed"}, ("failed", "the interaction failed")),
    ):
        said = through({"fault": "refusal"}, call_to(*request(NAME)), whole(body)).reply
        assert (said.finish, said.error) == expected


@pytest.mark.parametrize("given", [SAID["text"], SAID, [SAID], [{"type": "user_input", "content": [SAID]}]])
def test_the_prompt_is_found_in_every_form_of_input(given):
    call = call_to("/v1beta/interactions", {"model": "m", "input": given})
    assert first_prompt(call.conversation, call.body) == SAID["text"]
