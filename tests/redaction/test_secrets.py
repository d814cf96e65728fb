"""What is taken for a secret, and what is spared."""

import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stormproxy.redaction.field_rules import FieldRules
from stormproxy.redaction.markers import label_of
from stormproxy.redaction.redactor import RedactionSettings, Redactor
from tests.redaction.samples import KEY, ORDINARY, PLANTED
from tests.support.corpus import provider_exchanges


def nested(text):
    """The text alone, as a tool's result, and as a tool's result in a request to a model."""
    result = json.dumps({"out": text, "after": 1})
    return [text, result, json.dumps({"content": result})]


@pytest.mark.parametrize(("text", "secret"), PLANTED)
def test_a_planted_secret_is_removed_at_any_depth_and_only_once(text, secret):
    redacted = [Redactor().traffic(form) for form in nested(text)]
    assert [each for each in redacted if secret in each] == []
    assert json.loads(json.loads(redacted[2])["content"])["after"] == 1
    assert [Redactor().traffic(each) for each in redacted] == redacted


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_data_is_spared_at_any_depth(text):
    assert [Redactor().traffic(form) for form in nested(text)] == nested(text)


def test_the_punctuation_after_a_secret_stays():
    assert Redactor().text("no (password: rain42): retry") == "no (password: [REDACTED]): retry"


def test_colours_and_other_columns_stay():
    for text in (
        "\x1b[1mpassword\x1b[0m=\x1b[31m%s\x1b[0m ok",
        "id,password,role\n1,%s,admin\n\nDone, thanks",
    ):
        assert Redactor().text(text % "rain42") == text % "[REDACTED]"


@pytest.mark.parametrize("start", ["token:\n- ", "auth=", "token:[token,", "password,", "a,key\n"])
def test_a_secret_after_many_telling_names_is_found(start):
    assert KEY not in Redactor().text(f"{start * 2000}\npassword: {KEY}")


def test_real_provider_traffic_is_not_altered():
    redactor = Redactor()
    for entry in provider_exchanges():
        for body in (json.dumps(entry["request"]).encode(), entry["content"]):
            assert redactor.body(body) == body, entry["source"]


_PIECES = [
    "password",
    "--token ",
    "api_key",
    "name",
    "value",
    "?",
    "://",
    "@",
    "<pin>",
    "</pin>",
    "12345678",
    "a,password\n",
    "\x1b[0m",
    "ENV ",
    "identified by ",
    "auth=(",
    KEY,
]
_TEXT = st.lists(st.sampled_from([*_PIECES, *"\"'\\\n :=,[]{}-é", ": ", "curl -u a:"]), max_size=9).map(
    "".join
)
_JSON = st.recursive(
    _TEXT | st.integers() | st.none(),
    lambda inner: st.lists(inner) | st.dictionaries(_TEXT, inner) | inner.map(json.dumps),
    max_leaves=6,
)


@settings(max_examples=300)
@given(st.lists(_JSON, max_size=3))
def test_json_stays_json(value):
    assert len(json.loads(Redactor().traffic(json.dumps(value)))) == len(value)


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        *((name, KEY, True) for name in ("DB_PASS", "OPENAI_API_KEY_2", "MYSQL_PWD", "MAPS_KEY", "GH_PAT")),
        ("PGPASSWORD", "hunter2", True),
        ("SORT_KEY", "created_at_desc", False),
        ("PWD", "/tmp/tmp8xk2_q9z", False),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/shop/account.json", False),
        ("OPENAI_API_KEY", "ollama", False),
    ],
)
def test_a_variable_is_weighed_by_its_name_and_value(name, value, is_secret):
    assert Redactor({name: value}).text(f"got {value}.") == f"got {'[REDACTED]' if is_secret else value}."


@pytest.mark.parametrize(
    "words",
    [["--api-key", KEY], [f"--token={KEY}"], [f"DB_PASS={KEY}"], ["-c", f"agent --password {KEY}"]],
)
def test_a_secret_on_the_command_line_is_known(words):
    redactor = Redactor({}, RedactionSettings(command=["agent", "--model", "gpt-4o-2024-08-06", *words]))
    assert redactor.text(f"gpt-4o-2024-08-06 {KEY}") == "gpt-4o-2024-08-06 [REDACTED]"


def test_fields_can_be_kept_and_added():
    redactor = Redactor().under(FieldRules(keep=("authorization", "*_token"), also=("badge_number",)))
    given = {"authorization": KEY, "swapToken": KEY, "BadgeNumber": 48213, "id": 48213, "total": 482130}
    assert json.loads(redactor.text(json.dumps(given))) == given | {
        "BadgeNumber": "[REDACTED]",
        "id": "[REDACTED]",
    }
    assert (
        redactor.text("Badge 48213, /door?badge-number=7")
        == "Badge [REDACTED], /door?badge-number=[REDACTED]"
    )
    headers = dict(
        redactor.headers([("Authorization", "Bearer abc"), ("X-Swap-Token", "a"), ("Badge-Number", "7")])
    )
    assert (headers["Authorization"], headers["X-Swap-Token"]) == ("Bearer [REDACTED]", "a")
    assert label_of(headers["Badge-Number"])


def marker(name, value, key):
    redactor = Redactor({}, RedactionSettings(label_key=key))
    return label_of(json.loads(redactor.traffic(json.dumps({name: value})))[name])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("password", "sunshine"),
        ("password", "1q2w3e4r5t6y7u8i9o0p1q2w"),
        ("pin", 4821),
        ("api_key", "CorrectHorseBatteryStaple2025"),
        ("credentials", base64.b64encode(b"administrator:sunshine1").decode()),
    ],
)
def test_a_guessable_secret_cannot_be_confirmed_without_the_private_key(name, value):
    assert marker(name, value, b"ours") == marker(name, value, b"ours")
    assert marker(name, value, b"ours").digest != marker(name, value, b"theirs").digest


def test_a_random_secret_has_one_label_on_every_machine():
    assert (
        marker("token", KEY, b"ours")
        == marker("token", KEY, b"theirs")
        != marker("token", KEY[::-1], b"ours")
    )
