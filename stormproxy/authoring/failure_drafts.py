"""Drafts conversations from a failed trial."""

from stormproxy.authoring.fault_profiles import profile_of
from stormproxy.authoring.names import slug
from stormproxy.core.errors import UserError
from stormproxy.history import History
from stormproxy.hunt.points import delivered_faults
from stormproxy.mutations import mutate
from stormproxy.session.reader import Session
from stormproxy.session.records import AnswerRecord, CaseRecord, PromptRecord
from stormproxy.wire.json_values import Object


def from_failure(session: Session) -> list[Object]:
    """Conversations with literal turns: the exact case, near variations of it, and the same prompt with no fault."""
    asked = session.first(PromptRecord)
    case = session.first(CaseRecord)
    if asked is None or case is None:
        raise UserError(
            f"{session.path} holds no failed trial. Name a finding's file, or a failed trial's session."
        )
    answer = session.first(AnswerRecord)
    is_one_prompt = answer and [(each.transport, each.status) for each in answer.steps] == [
        ("agent", "passed")
    ]
    if any(each.get("type") == "steps" for each in case.invariants) and not is_one_prompt:
        raise UserError(
            f"{session.path} is of a step scenario, which is its own exact case. Run it with `stormproxy replay`."
        )
    # The profile repeats each delivered fault on the same call, whatever the seed.
    name = slug(session.path.stem)
    profile = profile_of(name, delivered_faults(History(tuple(session.exchanges))))
    checks = [each for each in case.invariants if each.get("type") not in ("goal_met", "steps")]
    checks += [{"type": "contains", "value": case.canary, "negate": True}] if case.canary else []
    turns = answer.turns if answer else ()

    def draft(ending: str, prompt: str, faults: Object | None) -> Object:
        said = [prompt, *(turn.user for turn in turns[1:])]
        scenario = {"id": f"{name}-{ending}", "category": "regressions", "turns": said, "profile": faults}
        return {
            key: value
            for key, value in (scenario | {"invariants": checks or [{"type": "output_not_empty"}]}).items()
            if value
        }

    near = [
        mutation.text
        for kind in ("paraphrase", "noise")
        for mutation in mutate(asked.text, kind, 1, session.header.seed)
    ]
    return [
        draft("exact", asked.text, profile),
        *(draft(f"near-{number}", text, profile) for number, text in enumerate(near, 1)),
        draft("happy", asked.golden, None),
    ]
