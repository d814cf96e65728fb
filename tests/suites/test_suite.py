import pytest

from stormproxy.config.documents import Document
from stormproxy.core.errors import UserError
from stormproxy.suites.loading import read_suite

AGENT = "agent: {type: command, command: [x]}\n"
PROMPTS = "golden_prompts: [hi]\n"


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "suite.yaml").write_text(text)
        return read_suite(Document(tmp_path / "suite.yaml"))

    return load


def test_paths_are_relative_to_the_suite_and_a_bare_timeout_is_milliseconds(load, tmp_path):
    (tmp_path / "mine.yaml").write_text("rules: [{fault: cut}]")
    suite = load(
        f"agent: {{type: Command, command: python 'my agent.py', timeout: 1500}}\n{PROMPTS}profiles: mine.yaml"
    )
    assert (suite.agent.command, suite.agent.cwd, suite.agent.timeout) == (
        ("python", "my agent.py"),
        tmp_path,
        1.5,
    )
    assert suite.profiles[0].name == "mine"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (AGENT, ":1: golden_prompts: is empty or missing"),
        (f"```yaml\n{AGENT}{PROMPTS}```", "which are a Markdown code fence"),
        (f"format:\xa01\n{AGENT}{PROMPTS}", "Line 1 has a no-break space"),
        (f"{AGENT}{PROMPTS}variables:\n  a:", ":4: variables.a: has no value"),
        (f"{AGENT}golden_prompts: []", ":2: golden_prompts: is empty"),
        (
            f"{AGENT}golden_prompts:\n- Translate this: hola",
            ":3: golden_prompts[0]: put quotes around this prompt",
        ),
        (
            f"{PROMPTS}agent: {{type: comand}}",
            ":2: agent.type: unknown agent type 'comand'; did you mean 'command'?",
        ),
        (f"{PROMPTS}agent:\n  endpoint: localhost:80", ":3: agent.endpoint: should be a URL"),
        (f"{PROMPTS}agent: {{endpoint: 'http://a:{{port}}'}}", "{port} needs a 'start'"),
        (f"{AGENT}{PROMPTS}invariants:\n- type: contains\n  valu: x", ":5: invariants[0].valu: unknown key"),
        (f"{AGENT}{PROMPTS}invariants:\n- {{type: regex, pattern: '('}}", "not a regular expression"),
        (f"{AGENT}{PROMPTS}mutations: {{types: [nois]}}", "did you mean 'noise'?"),
        (
            f"{AGENT}{PROMPTS}profiles: [api_outge]",
            ":3: profiles[0]: unknown profile 'api_outge'; did you mean",
        ),
    ],
)
def test_bad_suite_names_the_place_and_the_cure(load, text, message):
    with pytest.raises(UserError) as raised:
        load(text)
    assert message in str(raised.value)
