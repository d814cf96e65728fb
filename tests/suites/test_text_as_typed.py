import json

import pytest

from stormproxy.checks.invariants.traffic import _is_same
from stormproxy.config.documents import Document
from stormproxy.core.errors import UserError
from stormproxy.history.calls import ToolUse
from stormproxy.rules.loading import read_profile
from stormproxy.rules.profile import Profile
from stormproxy.suites.loading import read_suite
from stormproxy.triage.files import read_questions, read_state

AGENT = "agent: {command: [x]}\n"
SUITE = AGENT + "golden_prompts: [hi]\n"
WORDS = "02134 12:30 19.90 1e3 1.0e+3 0x1F 0b1 1_000 +49 -0 .5 .inf yes No ON off True null ~ 2026-01-31 ="


@pytest.fixture
def write(tmp_path):
    def write(text, name="file.yaml"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.fixture
def load(write):
    return lambda *arguments: read_suite(Document(write(*arguments)))


@pytest.mark.parametrize("word", WORDS.split())
def test_text_in_a_suite_stays_as_typed(load, word):
    suite = load(
        """
agent: {endpoint: 'http://a.test', start: [x, @], env: {@ : @}, headers: {a: @}, query_params: {a: @}}
golden_prompts: [@, {prompt: @, invariants: {type: contains, value: @}}]
invariants: [{type: contains_any, values: @}, {type: excludes_pattern, patterns: [a@]}]
variables: {a: @}
mutations: {custom: [{template: '{role} {prompt}', roles: [@]}]}
chaos: {context_attacks: {indirect_injection: {payloads: [@]}, overflow: off}}
replays: {sessions: [{id: @, input: @, context: [@]}]}
descriptor: {services: [{name: @, type: cli, command: [@]}]}
scenarios:
- {id: talk, turns: [@], knowledge: [{content: @}]}
- {id: walk, steps: [{id: @, transport: cli, args: [@], headers: {a: @}}]}
""".replace("@", word)
    )
    agent, (talk, walk), (incident,) = suite.agent, suite.every_scenario, suite.replays.sessions
    found = [
        *(agent.start[1], *agent.env, agent.env[word], agent.headers["a"], agent.query_params["a"]),
        *(each.prompt for each in suite.golden_prompts),
        *(suite.golden_prompts[1].invariants[0].value, *suite.invariants[0].values, suite.variables["a"]),
        *(*suite.mutations.custom[0].variables["role"], *suite.chaos.context_attacks[0].payloads),
        *(incident.id, incident.input, *incident.context),
        *(suite.services.services[0].name, *suite.services.services[0].command),
        *(*talk.turns, *talk.knowledge, walk.steps[0].id, *walk.steps[0].args, walk.steps[0].headers["a"]),
    ]
    assert found == [word] * 22
    assert not suite.chaos.context_attacks[1].enabled


@pytest.mark.parametrize("word", ["02134", "12:30", "19.90", "no"])
def test_text_in_a_profile_stays_as_typed_on_its_way_to_the_proxy(write, word):
    text = """rules:
- {fault: tool_error, name: @, with: {message: @}, match: {header: {a: @}, model: @}}
- {fault: canned_response, with: {body: @}}
- {fault: schema_drift, with: {drop: [@], rename: {@ : @}, null: yes}}
"""
    written = read_profile(Document(write(text.replace("@", word)))).as_written()
    error, canned, drift = Profile.model_validate(json.loads(json.dumps(written))).rules
    found = [error.name, error.fault.message, *error.match.header["a"], *error.match.model, canned.fault.body]
    assert found == [word] * 5
    assert (drift.fault.drop, drift.fault.rename, len(drift.fault.null)) == ((word,), {word: word}, 1)


@pytest.mark.parametrize("word", ["19.90", "1e3", "-0", "true"])
def test_text_in_json_stays_as_typed(load, write, word):
    write('{"scenarios": [{"scenario_id": @, "goal": @, "max_turns": 3}]}'.replace("@", word), "s.json")
    write(f'{word}\n{{"prompt": {word}}}', "p.jsonl")
    suite = load(AGENT + "golden_prompts: p.jsonl\nscenarios: s.json")
    (talk,) = suite.every_scenario
    assert [talk.id, talk.goal, *(each.prompt for each in suite.golden_prompts)] == [word] * 4
    assert talk.max_turns == 3


def test_text_in_triage_files_stays_as_typed(write):
    counts = "steps: 010, tool_errors: 0, irreversible_actions: 0, constraint_violations: 0, cost: 1.5"
    state = read_state(write(f"task: 12:30\nconstraints: [no]\ntrace_summary: {{{counts}}}"))
    assert (state.task, state.constraints) == ("12:30", ["no"])
    assert (state.trace_summary.steps, state.trace_summary.cost) == (10, 1.5)
    questions = read_questions(write("on: {type: choice, options: [yes, no, 1.10]}"))
    assert questions["on"].answers == ("yes", "no", "1.10")


def test_numbers_booleans_and_absent_values_keep_their_meaning(load):
    suite = load(
        "agent: {endpoint: 'http://a.test', type: ~, timeout: 1_500, response_path: null}\n"
        "golden_prompts: hi\nprofiles: null\nmutations: off\noutcomes: {accept_degraded: no}\n"
        "advanced: {seed: 0x1F, concurrency: 010}\ninvariants: {type: latency, max_ms: 1e3, negate: on}"
    )
    assert (suite.agent.timeout, suite.agent.response_path, suite.profiles) == (1.5, None, ())
    assert (suite.mutations.count, suite.outcomes.accept_degraded) == (0, False)
    assert (suite.advanced.seed, suite.advanced.concurrency) == (31, 10)
    assert (suite.invariants[0].max_ms, suite.invariants[0].negate) == (1000, True)


def test_free_form_values_follow_the_rules_of_json(write):
    step = "{id: a, transport: cli, expect: {body_excludes: 19.90}, body: [02134, 12:30, NO, 0x1F, 7, 1.50, true, ~]}"
    document = Document(write(f"scenarios:\n- {{id: s, steps: [{step}]}}"))
    (step,) = read_suite(document).every_scenario[0].steps
    assert json.dumps(step.body) == '["02134", "12:30", "NO", "0x1F", 7, 1.5, true, null]'
    assert step.expect.body_excludes == "19.90"
    assert [note.partition("file.yaml")[2][:22] for note in document.notes] == [
        ":2: NO is read as text",
        ":2: 0x1F is read as te",
    ]


@pytest.mark.parametrize(
    ("written", "same", "different"),
    [
        ("02134", ["02134"], [1116, 2134]),
        ("19.90", ["19.90", 19.9], ["19.9"]),
        ("no", ["no", False], [0, True]),
    ],
)
def test_an_expected_argument_matches_what_was_typed(load, written, same, different):
    called, calls = load(
        f"{SUITE}invariants:\n- {{type: tool_called, tool: t, arguments: {{a: {written}}}}}\n"
        f"- {{type: tool_calls, expected: [{{name: t, arg_match_mode: exact, arguments: {{a: {written}}}}}]}}"
    ).invariants
    assert [each for each in same + different if _is_same(each, called.arguments["a"])] == same
    assert calls.expected[0].fits(ToolUse("t", {"a": same[-1]}))
    assert not any(calls.expected[0].fits(ToolUse("t", {"a": each})) for each in different)


def test_a_json_schema_keeps_its_text_and_its_booleans(load, write):
    schema = "{properties: {on: {enum: [no, 007]}, title: {maximum: 1_000}}, required: [on], additionalProperties: no}"
    write(schema, "schema.yaml")
    for given in (schema, "schema.yaml"):
        (check,) = load(f"{SUITE}invariants: {{type: json_schema, schema: {given}}}").invariants
        answers = [{"on": "no"}, {"on": "007", "title": 1000}, {"on": 7}, {"on": "no", "other": 1}, {}]
        assert [check.observe_value(each).holds for each in answers] == [True, True, False, False, False]


@pytest.mark.parametrize(
    ("prompt", "warns"),
    [
        ("Where is order #123?", True),
        ("prompt: Where is order # 123", True),
        ("Post it to #general", True),
        ("Where is\n  order #123?", True),
        ("'Where is order #123?' #1", False),
        ("Is C# hard?", False),
        ("Where is it? # the usual case", False),
        ("Refund it   #slow", False),
        ("|\n  Where is order #123?", False),
    ],
)
def test_a_prompt_that_lost_its_end_to_a_comment_draws_a_warning(write, prompt, warns):
    document = Document(write(f"{AGENT}format: 1 #1\ngolden_prompts:\n- {prompt}\n"))
    read_suite(document)
    line = 4 + prompt.count("\n")
    assert [f"file.yaml:{line}: YAML reads '#'" in note for note in document.notes] == [True] * warns


def test_an_error_says_when_a_comment_took_the_whole_value(load):
    with pytest.raises(UserError, match=r"file\.yaml:5: YAML reads '#'"):
        load(f"{SUITE}invariants:\n- type: contains\n  value: #123\n")


def test_a_repeated_json_key_is_refused_with_its_line(write):
    text = '{"a": {"b": "}\\":", "a": [{"b": 1}, {"b": 2}]},\n\t"b": 1,\n"%s" : 2}'
    assert list(Document(write(text % "c", "f.json")).data) == ["a", "b", "c"]
    with pytest.raises(UserError, match=r"f\.json:3: the key 'a' is given twice"):
        Document(write(text % "\\u0061", "f.json"))
