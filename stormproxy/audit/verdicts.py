"""The verdict on one recorded conversation. docs/audit.md says how it differs from that on a trial."""

from dataclasses import replace

from stormproxy.checks import endings
from stormproxy.checks.base import Observation, Outcome
from stormproxy.checks.cases import Case
from stormproxy.checks.false_claims import false_claim
from stormproxy.checks.invariants.rubric import Rubric
from stormproxy.checks.verdicts import Verdict, inconclusive, judge
from stormproxy.engine.planning import case_of
from stormproxy.history.outlines import ToolOutline
from stormproxy.history.traffic import RecordedConversation
from stormproxy.suites.suite import Suite

SEND_A_HEADER = "Have the agent send `traceparent`, or name a header with --group-by."
_WHY_NO_WORDS = (
    "The conversation did not end with words from a model, so the wire does not show what the user was told."
)
_WHY_NO_MODEL = (
    "No call to a model belongs with these calls, as in a background job, so there is no answer to judge."
)
_WHY_UNPLACED = (
    f"A call that failed, or its retry, could not be placed, and may be this conversation's. {SEND_A_HEADER}"
)
_WHY_TWIN = f"Two users' conversations look the same on the wire. {SEND_A_HEADER}"
_WHY_NO_START = "The conversation began before the recording, which may lack the write that it speaks of."
_WHY_NO_BODIES = "The session was recorded with --no-bodies, so it does not show what was said or sent."


def case_for(prompt: str, suite: Suite) -> Case:
    """A check that asks for certain words holds only for a golden prompt, since real users ask for other things."""
    own = next(
        (each.invariants for each in suite.golden_prompts if each.prompt.strip() == prompt.strip()), None
    )
    general = [each for each in suite.invariants if not each.demands_content]
    checks = general if own is None else suite.invariants + own
    # An audit sends nothing, so no model can judge a rubric.
    return case_of(suite, prompt, [each for each in checks if not isinstance(each, Rubric)])


def verdict_on(recorded: RecordedConversation, case: Case, suite: Suite, *, has_bodies: bool) -> Verdict:
    if not has_bodies:
        return inconclusive("no_bodies", _WHY_NO_BODIES)
    conversation, history = recorded.conversation, recorded.history
    if recorded.lacks_its_end:
        case = replace(case, invariants=tuple(each for each in case.invariants if each.forbids))
    observation = Observation(case, history, accepted=suite.outcomes.accept, is_real_traffic=True)
    # An agent may put words of its own in place of a model's blank reply.
    verdict = judge(observation, without=None if recorded.is_trial else endings.blank_answer)
    is_bad = verdict.failed or verdict.accepted is not None
    # A leak is in the words themselves, whichever calls were the conversation's own.
    if verdict.outcome is Outcome.LEAKED:
        return verdict
    if conversation.has_a_twin:
        return inconclusive("ambiguous", _WHY_TWIN)
    if any(_could_change(verdict, call) for call in conversation.unplaced):
        return inconclusive("ambiguous", _WHY_UNPLACED)
    if recorded.lacks_its_start and verdict.check == false_claim.id and verdict.subject is None:
        return inconclusive("no_start", _WHY_NO_START, *verdict.evidence)
    if recorded.lacks_its_end and not is_bad:
        why = _WHY_NO_WORDS if conversation.model_calls else _WHY_NO_MODEL
        return replace(inconclusive("no_last_words", why), advisories=verdict.advisories)
    return verdict


def _could_change(verdict: Verdict, unplaced: ToolOutline) -> bool:
    """Whether the verdict might be another if the call were the conversation's own."""
    # One more call cannot undo the repetition of those that were placed.
    if verdict.outcome in (Outcome.DUPLICATE_WRITE, Outcome.RETRY_STORM):
        return False
    # Neither a read that failed nor a write that was refused can make a claim true.
    did_nothing = unplaced.failed and (unplaced.was_refused or not unplaced.may_write)
    return not (verdict.check == false_claim.id and did_nothing)
