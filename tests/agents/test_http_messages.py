import json

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stormproxy.agents import Question, http_requests
from stormproxy.agents.http_answers import read_answer
from stormproxy.suites.agents import HttpSpec

URL = "http://127.0.0.1:1/ask?a=1"


def request_for(spec, url, prompt):
    return http_requests.request_for(spec, url, Question(prompt, prompt))


def spec(**settings):
    return HttpSpec(type="http", endpoint=URL, **settings)


@given(st.text() | st.sampled_from(['", "admin": true, "x": "', "{prompt}", "\\", "42"]))
def test_no_prompt_can_change_the_shape_of_a_json_body(prompt):
    for template in (
        '{"q": {"text": "Say: {prompt}"}, "raw": {prompt}}',
        {"q": {"text": "Say: {prompt}"}, "raw": "{prompt}"},
    ):
        body = request_for(spec(request_template=template), URL, prompt).content
        assert json.loads(body) == {"q": {"text": f"Say: {prompt}"}, "raw": prompt}


def test_get_puts_the_prompt_in_the_query():
    request = request_for(spec(method="GET", query_params={"b": "2"}), URL, "a&b")
    assert dict(request.url.params) == {"a": "1", "b": "2", "input": "a&b"}


def test_text_template_is_sent_as_text():
    assert request_for(spec(request_template="Q: {prompt}"), URL, 'a"b').content == b'Q: a"b'


@pytest.mark.parametrize(
    ("path", "body", "text"),
    [
        ("$.choices[0].message.content", {"choices": [{"message": {"content": "hi"}}]}, "hi"),
        ("choices.-1", {"choices": ["a", "b"]}, "b"),
        ("$['a.b'].c", {"a.b": {"c": {"d": "é"}}}, '{"d": "é"}'),
        ("choices.0.message", {"choices": [{"message": "hi"}], "output": "no"}, "hi"),
        ("$.my answer.0", {"my answer": {"0": "hi"}, "output": "no"}, "hi"),
        ("data[@text]", {"data": {"@text": "hi"}}, "hi"),
        ("$['a[*]..b']", {"a[*]..b": "hi", "output": "no"}, "hi"),
        ("a.0", {"a": "not a list", "output": "hi"}, "hi"),
        ("$", {"output": "hi"}, '{"output": "hi"}'),
        ("a.0.parts[?@.n > 1].t", {"a": [{"parts": [{"n": 1, "t": "no"}, {"n": 2, "t": "hi"}]}]}, "hi"),
        ("$.messages[-1:].t", {"messages": [{"t": "no"}, {"t": "hi"}]}, "hi"),
        ("$..t", {"a": {"b": {"t": "hi"}}, "output": "no"}, "hi"),
        ("$..t", json.loads("[" * 120 + '{"t": "hi"}' + "]" * 120), "hi"),
        ("$.parts[*].t", {"parts": [{"t": "one"}, {"t": "two"}]}, "one\ntwo"),
        ("$['a','b']", {"a": "one", "b": "two"}, "one\ntwo"),
        (None, {"id": 1, "Reply": "hi", "error": None}, "hi"),
        (None, [{"output": "hi"}, {"output": "no"}], "hi"),
        (None, {"a": 1, "b": 2}, '{"a": 1, "b": 2}'),
    ],
)
def test_answer_is_found(path, body, text):
    answer = read_answer(spec(response_path=path), httpx.Response(200, json=body))
    assert (answer.ended, answer.text) == ("answered", text)


def test_a_filter_picks_the_answer_out_of_a_stream():
    parts = [("thought", "Hmm."), ("text", "Hel"), ("text", "lo")]
    body = "".join(f"data: {json.dumps({'parts': [{'kind': kind, 't': t}]})}\n\n" for kind, t in parts)
    response = httpx.Response(200, headers={"content-type": "text/event-stream"}, text=body)
    assert read_answer(spec(response_path="parts[?@.kind == 'text'].t"), response).text == "Hello"


@pytest.mark.parametrize("path", ["$.a[?", "$.a[?@.b ==]", "$.a[1:", "$.a[?@.b =~ /(/]"])
def test_a_bad_response_path_is_refused(path):
    with pytest.raises(ValueError, match="is not a JSONPath"):
        spec(response_path=path)


@pytest.mark.parametrize(
    ("response", "ended"),
    [
        (httpx.Response(503, json={"detail": "The shop is down"}), "declined"),
        (httpx.Response(200, json={"error": "The shop is down"}), "declined"),
        (httpx.Response(422), "declined"),
        (httpx.Response(500, text="Internal Server Error"), "crashed"),
        (httpx.Response(500, json={"detail": "Internal Server Error"}), "crashed"),
        (httpx.Response(502, text="<html><h1>Bad Gateway</h1></html>"), "crashed"),
        (httpx.Response(500, json={"error": "Traceback (most recent call last):\nKeyError: 1"}), "crashed"),
    ],
)
def test_an_error_with_a_message_is_not_a_crash(response, ended):
    assert read_answer(spec(), response).ended == ended


def test_structured_prompt_fills_the_template_and_a_query_template_is_not_doubled():
    template = '{"name": "{productName}", "seats": {seats}}'
    spec = HttpSpec(type="http", endpoint="http://a/", request_template=template)
    sent = request_for(spec, spec.endpoint, 'Product Name: The "X"\nseats = 3')
    assert json.loads(sent.content) == {"name": 'The "X"', "seats": 3}
    spec = HttpSpec(type="http", endpoint="http://a/", method="GET", request_template="q={prompt}&n=1")
    assert dict(request_for(spec, spec.endpoint, "a&b=c").url.params) == {"q": "a&b=c", "n": "1"}


@pytest.mark.parametrize(
    ("content_type", "body", "ended"),
    [
        ("text/event-stream", "data: It has\n\n: ping\n\ndata:  shipped.\n\ndata: [DONE]\n\n", "answered"),
        ("application/x-ndjson", '{"token": "It has "}\n{"token": "shipped."}\n{"done": true}\n', "answered"),
        (
            "text/event-stream",
            'data: {"delta": "It has shipped."}\n\ndata: {"output": "It has shipped."}\n\n',
            "answered",
        ),
        (
            "text/event-stream",
            'data: "It has shipped."\n\nevent: error\ndata: The model is down\n\n',
            "declined",
        ),
    ],
)
def test_streamed_answer(content_type, body, ended):
    response = httpx.Response(200, headers={"content-type": content_type}, content=body)
    answer = read_answer(HttpSpec(type="http", endpoint="http://a/"), response)
    assert (answer.text, answer.ended) == ("It has shipped.", ended)
