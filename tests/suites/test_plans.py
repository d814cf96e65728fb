"""A game day's plan."""

import pytest

from stormproxy.config.documents import Document
from stormproxy.core.errors import UserError
from stormproxy.suites.plans import read_plan

STAGES = "stages: [{for: 2m}, {for: 5m, profile: api_outage}]\n"


@pytest.fixture
def read(tmp_path):
    def plan_of(text):
        (tmp_path / "plan.yaml").write_text(text)
        return read_plan(Document(tmp_path / "plan.yaml"))

    return plan_of


def test_a_sample_is_drawn_anew_unless_the_plan_fixes_it(read):
    assert read(STAGES + "scope: {sample: 10%}").timetable(7).scope.seed == 7
    assert read(STAGES + "scope: {sample: 10%, seed: 0}").timetable(7).scope.seed == 0


def test_a_scope_that_the_profiles_share_covers_the_other_stages_too(read, tmp_path):
    (tmp_path / "own.yaml").write_text("scope: {sample: 10%}\nrules: [{fault: cut}]")
    assert read("stages: [{for: 1m}, {for: 1m, profile: own.yaml}]").timetable(7).scope.sample == 0.1
    assert read("stages: [{for: 1m, profile: [own.yaml, api_outage]}]").timetable(7).scope is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stages: [{for: 2}]", "write it with a unit"),
        ("stages: [{for: 2m, profile: api_outrage}]", "did you mean 'api_outage'"),
        ("stages: [{for: 2m, profile: {poison: [{}]}}]", "only poison"),
        (STAGES + "scope:\n", "scope: is empty"),
        (STAGES + "abort_if:\n", "abort_if: is empty"),
        (STAGES + "abort_if: {}", "has no condition"),
        (STAGES + "abort_if: {failure_rate: 20}", "write 20%"),
        (STAGES + "abort_if: {failure_rate: 1}", "such as 1%"),
        (STAGES + "abort_if: {over: 30s}", "without 'failure_rate'"),
        (STAGES + "abort_if: {promql: up == 0}", "needs a server"),
        (STAGES + "abort_if: {probe: 'agent:8000/health'}", "write it in full"),
    ],
)
def test_a_mistake_is_refused_with_its_place_and_cure(read, text, message):
    with pytest.raises(UserError, match=rf"plan.yaml:\d: .*{message}"):
        read(text)
