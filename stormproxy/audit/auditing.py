"""`stormproxy audit`: every conversation of a recording, judged and written up as a run's trials are."""

import shlex
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from stormproxy.audit.excerpts import Excerpts
from stormproxy.audit.judging import judge_each
from stormproxy.audit.verdicts import SEND_A_HEADER
from stormproxy.checks.verdicts import Verdict
from stormproxy.core.text import excerpt, plural
from stormproxy.engine.recording import result_of, texts_of
from stormproxy.engine.trials import Trial
from stormproxy.history.grouping import GroupBy
from stormproxy.history.traffic import RecordedConversation, Traffic
from stormproxy.history.words import without_ids
from stormproxy.results.conclusions import conclude
from stormproxy.results.format import ConversationResult, Results, TrialResult, UnplacedCall
from stormproxy.session.records import timestamp
from stormproxy.suites.suite import Suite

_PROMPT_KEPT = 2000

type Judged = tuple[TrialResult, ConversationResult]


def audit(
    paths: Sequence[Path],
    suite: Suite | None,
    out: Path,
    group_by: GroupBy | None = None,
    since: float | None = None,
) -> Results:
    """Each conversation that did not pass also gets a session file of its own, in `out`.

    With `since`, a Unix time, the conversations that had ended by then are left out.
    """
    began, traffic, suite = time.monotonic(), Traffic(paths, group_by), suite or Suite.model_construct()
    if since:
        traffic.leave_out_before(since)
    excerpts, summaries = (
        Excerpts(traffic, out),
        judge_each(traffic, suite, partial(summarise, traffic, suite)),
    )
    judged = [
        (excerpts.with_file(result, own), summary)
        for own, (result, summary) in zip(traffic.conversations, summaries, strict=True)
    ]
    results = results_of(traffic, suite, judged, group_by, time.monotonic() - began)
    findings = (
        each.model_copy(update={"command": shlex.join(["stormproxy", "--replay", each.file])})
        for each in results.findings
    )
    return results.model_copy(update={"findings": tuple(findings)})


def summarise(
    traffic: Traffic, suite: Suite, recorded: RecordedConversation, trial: Trial, verdict: Verdict
) -> Judged:
    result = _trial_result(recorded, trial, verdict, suite)
    return result, _conversation_result(recorded, result, traffic)


def results_of(
    traffic: Traffic, suite: Suite, judged: Sequence[Judged], group_by: GroupBy | None, seconds: float
) -> Results:
    unplaced = (
        UnplacedCall(
            exchange=each.id, file=str(each.place.path), call=excerpt(each.label, 80), failed=each.failed
        )
        for each in traffic.unplaced
    )
    return conclude(
        Results(
            seed=next(iter(traffic.files.headers.values())).seed,
            time=timestamp(),
            seconds=round(seconds, 3),
            notes=tuple(_notes(traffic, group_by)),
            untested=(*traffic.files.losses, *_unjudged_writes(traffic)),
            accept={str(each): each.reason for each in suite.outcomes.accept},
            conversations=tuple(summary for _, summary in judged),
            unplaced=tuple(unplaced),
            tool_calls=traffic.tool_call_count,
            trials=tuple(result for result, _ in judged),
        )
    )


def _trial_result(
    recorded: RecordedConversation, trial: Trial, verdict: Verdict, suite: Suite
) -> TrialResult:
    # Each user's paths hold other ids, and one bug is one finding.
    texts = texts_of(trial, replace(verdict, cause=without_ids(verdict.cause)))
    for advisory in texts["advisories"]:
        advisory["cause"] = without_ids(advisory["cause"])
    turns = [trial.case.prompt, *(each.user for each in recorded.turns[1:] if not recorded.is_trial)]
    texts["prompt"] = texts["golden"] = "\n".join(turns)[:_PROMPT_KEPT]
    if texts["ledger"] and not verdict.evidence:
        del texts["ledger"]["values"]
    return result_of(trial, recorded.history, verdict, texts, suite)


def _conversation_result(
    recorded: RecordedConversation, result: TrialResult, traffic: Traffic
) -> ConversationResult:
    outlines = recorded.conversation.outlines
    paths = list(dict.fromkeys(each.place.path for each in outlines))
    scopes = {each.in_scope for each in recorded.history.exchanges} - {None}
    return ConversationResult(
        id=result.id,
        prompt=recorded.history.prompt[:_PROMPT_KEPT],
        outcome=result.outcome,
        check=result.check,
        failed=result.failed,
        exchanges=tuple(each.id for each in outlines),
        files=tuple(map(str, paths)),
        replica=traffic.files.headers[paths[0]].replica,
        started=timestamp(outlines[0].start),
        ended=timestamp(max(each.end for each in outlines)),
        in_scope=any(scopes) if scopes else None,
    )


def _notes(traffic: Traffic, group_by: GroupBy | None) -> Iterator[str]:
    yield from traffic.files.notes
    if group_by and group_by.header and not traffic.has_keys:
        yield f"No request has the header {group_by.header}, so the conversations were found by their content."


def _unjudged_writes(traffic: Traffic) -> Iterator[str]:
    """An audit cannot pass while a write has failed and nobody knows what its user was told."""
    counts = Counter(without_ids(each.label) for each in traffic.unplaced if each.failed and each.may_write)
    for label, count in counts.most_common(3):
        yield (
            f"{plural(count, 'failed call')} to {excerpt(label, 80)} could not be placed in a conversation. "
            + SEND_A_HEADER
        )
