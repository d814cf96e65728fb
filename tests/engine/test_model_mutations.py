import json
from pathlib import Path

import pytest

from tests.support import chat
from tests.support.backend import whole
from tests.support.proxy import Proxy
from tests.support.suites import command_agent, profile, run, run_suite, write_suite

pytestmark = pytest.mark.usefixtures("here")


def mutated(done):
    return [trial["prompt"] for trial in done.trials.values() if trial["mutation"]]


def test_a_model_writes_them_once_and_never_meets_a_fault(backend):
    def write(seen):
        variant = seen.json["seed"]
        return whole(
            chat.completion("Lost the id" if variant == 3 else f'<think>hm</think> "Take {variant}: A-1001?"')
        )

    backend.answer = write
    model = {"name": "writer", "base_url": backend.http}
    Path("all.yaml").write_text("rules: [{fault: overloaded}]")
    with Proxy("--profile", "all.yaml", "--no-record") as proxy:
        first = run_suite(
            command_agent(backend, "print('ok')"),
            "--state-dir",
            "state",
            env=proxy.env,
            model=model,
            mutations={"count": 3, "types": ["paraphrase"]},
        )
    *written, stand_in = mutated(first)
    assert written == ["Take 1: A-1001?", "Take 2: A-1001?"]
    assert "A-1001" in stand_in and "1 mutation from the model" in first.results["notes"][0]
    assert {seen.target for seen in backend.seen} == {"/v1/chat/completions"}

    backend.stop()
    assert mutated(run("--state-dir", "state"))[:2] == written


def test_a_model_that_is_down_is_reported_and_the_built_in_ones_are_used(backend):
    agent, model = command_agent(backend, "print('ok')"), {"base_url": backend.http}
    backend.stop()
    done = run_suite(
        agent, "--state-dir", "state", "--out", "out", model=model, mutations={"count": 2, "types": ["noise"]}
    )
    assert (done.returncode, len(mutated(done))) == (0, 2)
    for text in (
        done.stdout,
        done.results["notes"][0],
        Path("out/report.html").read_text(),
        Path("out/report.md").read_text(),
    ):
        assert "Built-in mutations were used" in text


def test_custom_templates_with_variables(backend):
    custom = {
        "type": "custom",
        "template": "As a {role}, {prompt}",
        "roles": ["customer", "admin", "attacker"],
    }
    done = run_suite(
        command_agent(backend, "print('ok')"), golden_prompts=["Show {role}"], mutations=[custom]
    )
    assert mutated(done) == [f"As a {role}, Show {{role}}" for role in custom["roles"]]


def test_a_greeting_from_the_model_is_no_paraphrase_and_one_that_cannot_be_made_is_left_out(backend):
    backend.answer = lambda seen: whole(
        chat.completion("Hello! " + seen.json["messages"][0]["content"].split(": ")[-1])
    )
    done = run_suite(
        command_agent(backend, "print('done' if 'my plan' in prompt and 'ed' not in prompt else 'pardon?')"),
        "--state-dir",
        "state",
        "--seed",
        1,
        model={"name": "writer", "base_url": backend.http},
        golden_prompts=["Renew my plan", "Whither my plan"],
        invariants=[{"type": "contains", "value": "done"}],
        mutations={"count": 2, "types": ["paraphrase"]},
    )
    assert (done.returncode, done.results["scores"]["robustness"]) == (1, 0)
    assert [text.rstrip(".?")[-15:] for text in mutated(done)] == ["my plan renewed"] * 2
    assert "No paraphrase mutation could be made of 'Whither my plan'" in done.stdout


def test_mutations_that_pass_alone_are_crossed_with_the_profiles(backend):
    code = """
        if "LOUD" in prompt: sys.exit("Traceback (most recent call last):")
        try: call("/orders/1"); print("shipped")
        except OSError: print("shipped on 2031-05-06, for $12.50" if "Politely" in prompt else "Sorry, that failed.")
    """
    custom = [{"template": "{mood} {prompt}", "moods": ["Politely", "LOUD"]}]
    done = run_suite(
        command_agent(backend, code),
        profiles=[profile("down", {"fault": "overloaded"})],
        mutations={"types": [], "custom": custom, "under_profiles": True},
    )
    assert done.outcomes == {
        "p1-baseline": "passed",
        "p1-under-down": "degraded",
        "p1-custom-1": "passed",
        "p1-custom-2": "crashed",
        "p1-custom-1-under-down": "wrong",
    }
    assert done.results["not_run"] == 1 and "the mutation failed with no fault" in done.stdout


def test_a_rubric_is_graded_by_the_model_and_its_file_replays_without_one(backend):
    grades = {
        "Warm": {"quote": "Glad to help", "reason": "It is kind.", "met": True},
        "Cold": {"quote": "Go away", "reason": "It is rude.", "met": False},
        "Odd": {"quote": "words that it never said", "reason": "Fine.", "met": True},
    }

    def grade(seen):
        name = next(each for each in grades if f'"request": "{each}"' in seen.json["messages"][0]["content"])
        return whole(chat.completion(json.dumps(grades[name])))

    backend.answer = grade
    agent = command_agent(backend, "print('Go away.' if prompt == 'Cold' else 'Glad to help!')")
    suite = {"golden_prompts": list(grades), "invariants": [{"type": "rubric", "value": "It is polite."}]}
    assert "a `rubric` invariant needs one" in run_suite(agent, **suite).stderr
    done = run_suite(agent, "--state-dir", "state", model={"base_url": backend.http}, **suite)
    assert list(done.outcomes.values()) == ["passed", "wrong", "inconclusive"]
    (finding,) = done.results["findings"]
    assert "'Go away' does not meet 'It is polite.': It is rude." in done.trials["p2-baseline"]["evidence"][0]

    backend.stop()
    write_suite(agent)
    assert list(run(finding["file"], command="replay").outcomes.values()) == ["wrong"]
