"""A finding's recorded turns, served to an agent whose prompt, tools, model or parameters were edited."""

import json
import uuid

import pytest

from stormproxy.dialects import recognise
from stormproxy.replay.cassette import Cassette, Playback
from stormproxy.replay.responses import Miss, Served
from stormproxy.replay.turns import SHARED_TURN
from stormproxy.rules.matching import Match
from stormproxy.session.records import RequestRecord, Volatility
from stormproxy.wire.messages import Request
from tests.support.histories import asking, exchanges, get, post
from tests.support.providers import FORMATS, INVOKED, request

ORDER = {"type": "object", "properties": {"order": {"type": "string"}}}
HOSTED = {
    "azure": ("openai_chat", "/openai/deployments/m/chat/completions?api-version=1"),
    "vertex": ("invoke_claude", "/v1/projects/p/publishers/anthropic/models/m:rawPredict"),
}


def ask(
    dialect="openai_chat", *, streamed=False, results=(), system="Be brief.", tools=None, model="m", **more
):
    """The target and the body of a request with these settings."""
    name, own_path = HOSTED.get(dialect, (dialect, None))
    path, body = request(name, streamed, results)
    tools = {"refund": ORDER} if tools is None else tools
    plain = [{"name": tool, "parameters": schema} for tool, schema in tools.items()]
    match INVOKED.get(name, name):
        case "openai_chat" | "ollama":
            body["messages"].insert(0, {"role": "system", "content": system})
            body["tools"] = [{"type": "function", "function": each} for each in plain]
        case "openai_responses":
            body |= {"instructions": system, "tools": plain}
        case "anthropic":
            body["system"] = [{"type": "text", "text": system}]
            body["tools"] = [{"name": tool, "input_schema": schema} for tool, schema in tools.items()]
        case "gemini":
            body |= {
                "systemInstruction": {"parts": [{"text": system}]},
                "tools": [{"functionDeclarations": plain}],
            }
        case "gemini_interactions":
            body |= {"system_instruction": system, "tools": plain}
        case "bedrock":
            specs = [
                {"toolSpec": {"name": tool, "inputSchema": {"json": each}}} for tool, each in tools.items()
            ]
            body |= {"system": [{"text": system}], "toolConfig": {"tools": specs}}
    if own_path:
        body.pop("model", None)
    path = (own_path or path).replace("/m/", f"/{model}/").replace("/m:", f"/{model}:")
    return path, body | ({"model": model} if "model" in body else {}) | more


def sent(asked):
    target, body = asked
    call = recognise(Request("POST", "http", "shop", 80, target, (), json.dumps(body).encode()))
    return call, RequestRecord(method="POST", url=f"http://shop{target}", body=json.dumps(body))


def turn(asked, says="", calls=(), **options):
    call, _ = sent(asked)
    step = post(*asked, says, backend="llm", dialect=call.dialect.name, model=call.model, **options)
    step["response"]["reply"] = asking(*calls, text=says)
    return step


def playback(*steps, policy="always", **volatility):
    return Playback(Cassette(exchanges(*steps), Volatility(**volatility)), "none", edited_turns=policy)


def serve(trial, asked):
    return trial.serve(*sent(asked), faulted=False)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("dialect", [*FORMATS, *HOSTED])
def test_edited_settings_get_the_recorded_turns_and_another_conversation_gets_none(dialect, streamed):
    def at(results, **edits):
        return ask(dialect, streamed=streamed, results=results, **edits)

    done = [("refund", {"state": "done"})]
    trial = playback(turn(at([]), "first", [("refund", {"order": "1"})]), turn(at(done), "second"))
    edits = {
        "system": "Be kind.",
        "tools": {"refund": ORDER, "track": {}},
        "model": "new-2",
        "temperature": 0.2,
    }
    first, second = serve(trial, at([], **edits)), serve(trial, at(done, **edits))
    assert (first.response.body, second.response.body) == ("first", "second")
    assert set(first.edits) == {
        "system prompt: Be [-brief-]{+kind+}.",
        "tool track: added",
        "model: [-m-]{+new-2+}",
        "temperature: {+0.2+}",
    }
    assert isinstance(serve(trial, at([("refund", {"state": "failed"})], **edits)), Miss)
    assert isinstance(serve(trial, at(done * 2, **edits)), Miss)
    assert serve(playback(turn(at([]), "first")), at([])).edits == ()


@pytest.mark.parametrize(
    ("error", "old", "new"),
    [
        ("Unknown tool name: 'x'. Available tools: {}", "'refund'", "'refund', 'track'"),
        ("Error: x is not a valid tool, try one of [{}].", "refund", "track, refund"),
    ],
)
def test_a_new_tool_may_show_in_the_error_for_an_unknown_one(error, old, new):
    trial, tools = (
        playback(turn(ask(results=[("x", error.format(old))]), "next")),
        {"refund": ORDER, "track": {}},
    )
    assert isinstance(serve(trial, ask(results=[("x", error.format("other"))], tools=tools)), Miss)
    assert serve(trial, ask(results=[("x", error.format(new))], tools=tools)).response.body == "next"


@pytest.mark.parametrize(
    ("edits", "why"),
    [
        ({"tools": {}}, "refund, which is no longer offered"),
        ({"tools": {"refund": ORDER | {"required": ["reason"]}}}, "takes other arguments"),
        ({"tools": {"refund": {"properties": {"order": {"type": "integer"}}}}}, "takes other arguments"),
        ({"tools": {"refund": {"properties": {"order_id": {"type": "string"}}}}}, "takes other arguments"),
        ({"streamed": True}, "$.stream"),
        ({"response_format": {"type": "json_object"}}, "$.response_format"),
        ({"tool_choice": "none"}, "$.tool_choice"),
        ({"previous_response_id": "resp_2"}, "$.previous_response_id"),
    ],
)
def test_a_reply_that_the_edited_agent_could_not_have_been_given_is_not_served(edits, why):
    trial = playback(turn(ask(), calls=[("refund", {"order": "1"})]))
    assert why in serve(trial, ask(**edits)).reason


def test_a_default_spelled_out_and_a_cache_mark_are_mere_edits():
    path, body = ask(tool_choice="auto", n=1)
    body["messages"][1]["cache_control"] = {"type": "ephemeral"}
    assert isinstance(serve(playback(turn(ask())), (path, body)), Served)


def test_a_system_message_after_the_opening_or_all_alone_is_the_conversation():
    def with_note(note, start):
        path, body = ask()
        return path, body | {"messages": [*body["messages"][:start], {"role": "system", "content": note}]}

    for start in (0, 2):
        trial = playback(turn(with_note("The refund went through.", start)))
        assert isinstance(serve(trial, with_note("The refund failed.", start)), Miss)


def test_a_system_prompt_that_quotes_a_tool_must_still_quote_it():
    trial = playback(get("/orders", {"status": "shipped"}), turn(ask(system="Be brief. Status: shipped")))
    assert "quotes the reply 'shipped'" in serve(trial, ask(system="Be brief. Status: unknown")).reason
    assert isinstance(serve(trial, ask(system="Be kind. Status: shipped")), Served)


def test_each_part_of_an_agent_gets_its_own_turn_and_a_new_part_gets_none():
    router, worker = "Pick the team for this message.", "Answer the customer in a few words."
    trial = playback(turn(ask(system=router), "sales"), turn(ask(system=worker), "Hello"))
    assert serve(trial, ask(system=f"{worker} Smile.")).response.body == "Hello"
    assert serve(trial, ask(system=f"{router} Hurry.")).response.body == "sales"

    trial = playback(turn(ask(system=worker), "Hello"))
    serve(trial, ask(system="Is this message abusive?"))
    assert serve(trial, ask(system=worker)) == Miss(SHARED_TURN)


def test_a_hunt_serves_no_edited_turn_and_an_update_may_stop_at_the_fault():
    assert isinstance(serve(playback(turn(ask()), policy=None), ask(system="Be kind.")), Miss)
    trial = playback(turn(ask()), policy="until_fault")
    assert isinstance(serve(trial, ask(system="Be kind.")), Served)
    trial.note_fault()
    assert isinstance(serve(trial, ask(system="Be kind.")), Miss)


def test_embeddings_of_another_model_are_not_served():
    trial = playback(turn(("/api/embed", {"model": "m", "input": "Hi"})))
    assert isinstance(serve(trial, ("/api/embed", {"model": "other", "input": "Hi"})), Miss)


@pytest.mark.parametrize("policy", ["always", None])
def test_the_words_that_changed_are_shown_and_not_those_that_are_made_up_in_each_run(policy):
    def asked(mood, run):
        return ask(
            system=f"Request {run}. You work in a shop, and look each order up before you act. Be {mood}"
        )

    first, second, third = (str(uuid.uuid4()) for _ in range(3))
    trial = playback(turn(asked("brief", first), f"About {first}"), policy=None)
    index = trial.cassette.index
    index.learn_from(index.shape_of(sent(asked("brief", second))[1]), set())
    found = serve(Playback(trial.cassette, "none", edited_turns=policy), asked("cheerful", third))
    shown = " ".join(found.edits) if policy else found.reason
    assert ("brief" in shown, "cheerful" in shown, third[:8] in shown) == (True, True, False)
    assert not policy or found.response.body == f"About {third}"


@pytest.mark.parametrize("dialect", ["openai_chat", "azure", "gemini", "bedrock"])
def test_a_rule_follows_a_renamed_model_and_spares_its_fallback(dialect):
    rule = Match(model="m", path=ask(dialect)[0].partition("?")[0])
    names = playback(turn(ask(dialect), fault="overloaded")).model_names

    def is_struck(model):
        return rule.holds(names.with_recorded_name(*sent(ask(dialect, model=model))))

    assert [is_struck(model) for model in ("newer", "m", "spare", "newer")] == [True, False, False, True]


def test_a_model_in_the_url_may_change_along_with_its_port():
    trial = playback(turn(ask("gemini"), host="http://127.0.0.1:1001"))
    assert trial.ports.recorded("POST", "127.0.0.1", 7, ask("gemini", model="other")[0]) == 1001
