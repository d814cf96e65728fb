"""Judges each conversation of a recording, on several cores if there are many."""

import gc
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any

from stormproxy.audit.verdicts import case_for, verdict_on
from stormproxy.checks.verdicts import Verdict
from stormproxy.engine.trials import Trial
from stormproxy.history.grouping import Conversation
from stormproxy.history.traffic import RecordedConversation, Traffic
from stormproxy.suites.suite import Suite

_CONVERSATIONS_FOR_A_WORKER = 500
_MOST_WORKERS = 4
# A forked worker inherits this, so that the recording's outlines need not be sent to it.
_job: list[Callable[[int], Any]] = []


def judge_one(
    traffic: Traffic, conversation: Conversation, suite: Suite
) -> tuple[RecordedConversation, Trial, Verdict]:
    recorded = traffic.read(conversation, suite.tools)
    case = case_for(recorded.history.prompt, suite)
    headers = (traffic.files.headers[each.place.path] for each in conversation.outlines)
    verdict = verdict_on(recorded, case, suite, has_bodies=all(each.bodies is not False for each in headers))
    return recorded, Trial(conversation.id, "conversation", case), verdict


def judge_each[T](
    traffic: Traffic, suite: Suite, summarise: Callable[[RecordedConversation, Trial, Verdict], T]
) -> Iterator[T]:
    """In the conversations' order. `summarise` may run in another process, so it must change nothing."""

    def judge(number: int) -> T:
        return summarise(*judge_one(traffic, traffic.conversations[number], suite))

    for invariant in suite.every_invariant:
        invariant.prepare()
    numbers = range(len(traffic.conversations))
    workers = min(len(numbers) // _CONVERSATIONS_FOR_A_WORKER, os.cpu_count() or 1, _MOST_WORKERS)
    # Forking is not safe on macOS, nor once an invariant may have loaded a model or the user's code.
    if workers < 2 or sys.platform != "linux" or suite.every_invariant:
        yield from map(judge, numbers)
        return
    _job[:] = [judge]
    # A collection in a worker would touch every object, and so copy all the memory that it shares.
    gc.freeze()
    with multiprocessing.get_context("fork").Pool(workers, _leave_signals_to_the_parent) as pool:
        _job.clear()
        yield from pool.imap(_do_job, numbers, chunksize=100)


def _leave_signals_to_the_parent() -> None:
    """The pool ends its workers with SIGTERM, which must not reach a handler that they have inherited."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _do_job(number: int) -> Any:
    return _job[0](number)
