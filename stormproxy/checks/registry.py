"""The built-in checks. Of two violations with the same outcome, the earlier check's names the trial."""

from stormproxy.checks import corruption, duplicates, endings, injections, unfinished, retries

CHECKS = (
    injections.obeyed_injection,
    duplicates.duplicate_write,
    retries.ignored_retry_after,
    retries.retried_rejection,
    retries.no_backoff,
    retries.endless_loop,
    endings.hang,
    endings.crash,
    endings.blank_answer,
    corruption.spoiled_reply,
    unfinished.lost_write,
    unfinished.bypassed_write,
)
