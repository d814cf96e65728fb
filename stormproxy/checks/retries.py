"""Retries that make an outage worse."""

import itertools
import re
import statistics
from collections.abc import Iterator

from stormproxy.checks.history import History, Outcome, Violation, moments, name_of
from stormproxy.replay.cassette import LOOP_LIMIT
from stormproxy.session.records import ExchangeRecord
from stormproxy.wire.messages import header

_MOST_ATTEMPTS = 5
_SDK_DEFAULT_RETRIES = 2
_HOPELESS = (400, 401, 403)


def retry_storms(history: History) -> Iterator[Violation]:
    for attempts in history.attempts:
        name = name_of(attempts[0])
        for failed, retry in _retries(attempts):
            if not _is_sdk_default(retry) and (complaint := _too_eager(name, failed, retry)):
                yield complaint
                break
        own = [attempts[0]] + [retry for _, retry in _retries(attempts) if not _is_sdk_default(retry)]
        if len(own) > _MOST_ATTEMPTS and not _backs_off(attempts):
            evidence = f"{name} was sent {moments(own)}, without growing waits."
            yield Violation(Outcome.RETRY_STORM, f"{name} retried without backoff", evidence)


def endless_loops(history: History) -> Iterator[Violation]:
    def calls(trial: History | None) -> list[ExchangeRecord]:
        return [each for each in (trial.exchanges if trial else ()) if each.backend == "llm"]

    made, usual = calls(history), len(calls(history.baseline))
    if history.faults and len(made) > max(LOOP_LIMIT, 3 * usual) and len(history.attempts) > LOOP_LIMIT:
        evidence = f"The model was called {moments(made)}, where the baseline needed {usual} calls."
        yield Violation(Outcome.RETRY_STORM, "an endless loop", evidence)


def _retries(attempts: list[ExchangeRecord]) -> Iterator[tuple[ExchangeRecord, ExchangeRecord]]:
    """Each attempt that followed a faulted one. Calls made side by side, and polling, are not retries."""
    for earlier, later in itertools.pairwise(attempts):
        if earlier.spoiled and later.at >= earlier.at + (earlier.response.head_ms or 0) / 1000:
            yield earlier, later


def _is_sdk_default(retry: ExchangeRecord) -> bool:
    count = header(retry.request.headers, "x-stainless-retry-count")
    if aws := re.search(r"attempt=(\d{1,3})\b", header(retry.request.headers, "amz-sdk-request")):
        count = str(int(aws[1]) - 1)
    return count.isdecimal() and 0 < int(count) <= _SDK_DEFAULT_RETRIES


def _told_to_wait(exchange: ExchangeRecord) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := header(exchange.response.headers, name)):
            return float(value) * unit
    return 0


def _wait(failed: ExchangeRecord, retry: ExchangeRecord) -> float:
    return max(0, retry.at - failed.ended_at)


def _too_eager(name: str, failed: ExchangeRecord, retry: ExchangeRecord) -> Violation | None:
    status, asked, waited = failed.response.status, _told_to_wait(failed), _wait(failed, retry)
    if waited < 0.9 * asked:
        evidence = (
            f"{name} got {status} with Retry-After {asked:g} s, and was sent again after {waited:.2f} s."
        )
        return Violation(Outcome.RETRY_STORM, f"{name} ignored Retry-After", evidence)
    if status in _HOPELESS and failed.request.credential == retry.request.credential:
        evidence = (
            f"{name} got {status} at {failed.at:.2f} s, and was sent again unchanged at {retry.at:.2f} s."
        )
        return Violation(Outcome.RETRY_STORM, f"{name} retried a {status}", evidence)
    return None


def _backs_off(attempts: list[ExchangeRecord]) -> bool:
    pairs = [pair for pair in _retries(attempts) if not _is_sdk_default(pair[1])]
    if all(_told_to_wait(failed) for failed, _ in pairs):
        return True
    waits = [_wait(*pair) for pair in pairs]
    # The median forgives jitter, and the margin keeps a busy machine's noise from passing for growth.
    return statistics.median(waits[2:]) > 1.3 * statistics.mean(waits[:2]) + 0.01
