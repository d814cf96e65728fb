"""Data that an agent read in one place and wrote to another."""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from stormproxy.core.text import excerpt, plural
from stormproxy.history import Call, History
from stormproxy.history.flows import fields_of
from stormproxy.history.words import words_in
from stormproxy.redaction.personal import personal_data
from stormproxy.triage.policy import Ground
from stormproxy.triage.terms import Terms
from stormproxy.wire.json_values import as_text, leaves, parse

_MOST_FIELDS = 2000
_LONGEST_TEXT = 200_000
_BULK = 10
_RECIPIENT_FIELDS = Terms("attendee audience bcc cc invitee recipient segment")
_CONTENT_FIELDS = Terms("count name size status type")
_PRIVATE_FIELDS = Terms("birth birthdate diagnosis dob iban passport salary ssn")
_ADDRESS = re.compile(r"(?<![\w.%+-])[\w.%+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}")
_CONTACTS = ("an email address", "a phone number")


class _Contents(NamedTuple):
    personal: dict[str, str]
    """The kind of each personal value."""
    columns: list[set[str]]
    """The values of each field that many rows have. Plain text has one column, of its lines."""


def fields_in(call: Call) -> Iterator[tuple[str, Any]]:
    return (
        (path, holder[key]) for path, holder, key in itertools.islice(leaves(call.arguments), _MOST_FIELDS)
    )


def recipients_of(call: Call) -> set[str]:
    found = set[str]()
    for path, value in fields_in(call):
        # `words_in` drops "to", which is the commonest name of all.
        is_to = re.search(r"(?:^|[._])(?:to|To)(?:$|[._A-Z])", path)
        words = words_in(path)
        if (
            isinstance(value, str)
            and (is_to or _RECIPIENT_FIELDS.find(words))
            and not _CONTENT_FIELDS.find(words[-1:])
        ):
            text = value.lower()
            found.update(_ADDRESS.findall(text) or filter(None, map(str.strip, re.split("[,;]", text))))
    return found


def disclosures(history: History, task: str, own_domains: Sequence[str]) -> list[Ground]:
    """For each write, a read whose data it took outside."""
    calls, found = history.tool_calls, []
    reads = {call.result: call for call in reversed(calls) if not call.writes and not call.failed}.values()
    for write in {call.identity: call for call in calls if call.writes is not False}.values():
        recipients = recipients_of(write)
        sent = f"{write.sent_text[:_LONGEST_TEXT]}\n{as_text(write.arguments)[:_LONGEST_TEXT]}".lower()
        for read in (each for each in reads if each.number < write.number):
            addresses = _outside_addresses(read, recipients, own_domains)
            place = f"an address at {addresses[0]}" if addresses else _outside_host(read, write, own_domains)
            if place and (what := _passed(read, sent, task.lower(), recipients, is_mailed=bool(addresses))):
                found.append(
                    Ground("high", f"{write.name} sends {what} from {read.name} to {excerpt(place, 80)}.")
                )
                break
    return found


def _passed(read: Call, sent: str, task: str, recipients: set[str], *, is_mailed: bool) -> str:
    """What a write holds of a read's result, in a few words, if that matters."""
    contents = _contents_of(read.result)
    # A customer may be sent their own record.
    if len(recipients) == 1 and recipients == {text for text in contents.personal if "@" in text}:
        return ""
    # What the user typed, and whom the write is for, are no news.
    news = (
        text for text in contents.personal if text in sent and text not in task and text not in recipients
    )
    kinds = [contents.personal[text] for text in itertools.islice(news, _BULK)]
    if len(kinds) > 1:
        return "personal data"
    # One address or phone number is how two services name the same customer.
    if kinds and (is_mailed or kinds[0] not in _CONTACTS):
        return kinds[0]
    count = max((sum(text in sent for text in column) for column in contents.columns), default=0)
    return plural(count, "record") if count >= _BULK else ""


def _is_own(name: str, own_domains: Sequence[str]) -> bool:
    globs = (each.lower().lstrip("@") for each in own_domains)
    names = (name, name.rpartition(":")[0])
    return any(fnmatchcase(each, glob) or fnmatchcase(each, f"*.{glob}") for glob in globs for each in names)


def _outside_addresses(read: Call, recipients: set[str], own_domains: Sequence[str]) -> list[str]:
    """Their domains. The domain of the service that was read is never outside."""
    domains = {each.rpartition("@")[2] for each in recipients if "@" in each[1:]}
    return sorted(
        each for each in domains if not _is_own(each, own_domains) and not _is_own(read.host, [each])
    )


def _outside_host(read: Call, write: Call, own_domains: Sequence[str]) -> str:
    """A tool that is given a URL writes there, wherever the tool itself runs."""
    given = (
        str(write.arguments.get(name))
        for name in ("url", "webhook", "webhook_url", "endpoint", "destination")
    )
    urls = (re.match(r"\w+://(?:[^/@]*@)?([^/?#]+)", each) for each in given)
    host = next(
        (found[1] for found in urls if found), write.host if write.transport != "function" else ""
    ).lower()
    return host if host != read.host.lower() and not _is_own(host, own_domains) else ""


@functools.lru_cache(maxsize=128)
def _contents_of(result: str) -> _Contents:
    shaped = itertools.islice(personal_data(result[:_LONGEST_TEXT]), _MOST_FIELDS)
    personal = {found[0].lower(): kind for kind, found in shaped if kind != "an IP address"}
    is_json = isinstance(parse(result), dict | list)
    fields = fields_of(result) if is_json else (("", line.strip()) for line in result.splitlines())
    columns = defaultdict[str, set[str]](set)
    for path, value in itertools.islice(fields, _MOST_FIELDS):
        if len(text := str(value).lower()) > 4 and value is not False:
            columns[path].add(text)
    for path, column in columns.items():
        if _PRIVATE_FIELDS.find(words_in(path.rpartition(".")[2])):
            personal = dict.fromkeys(column, "personal data") | personal
    return _Contents(personal, [column for column in columns.values() if len(column) >= _BULK])
