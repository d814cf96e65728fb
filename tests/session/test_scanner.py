"""Summaries of a session's exchanges, and whole ones by their location."""

from typing import Literal, TypedDict

import pytest

from stormproxy.core.errors import UserError
from stormproxy.session.reader import NotASession, UnfinishedLine
from stormproxy.session.records import ProfilesRecord, SessionHeader
from stormproxy.session.scanner import Scanner
from tests.support.histories import exchanges, get

HEADER = SessionHeader(time="now", seed=1).as_bytes() + b"\n"
RECORDS = list(exchanges(get("/a"), get("/b", "half an emoji: \ud83d"), get("/c")))
A, B, C = (each.as_bytes() + b"\n" for each in RECORDS)


class Request(TypedDict):
    url: str


class Summary(TypedDict):
    type: Literal["exchange"]
    request: Request


def opened(tmp_path, *lines):
    (tmp_path / "s.jsonl").write_bytes(b"".join((HEADER, *lines)))
    return Scanner(tmp_path / "s.jsonl", Summary)


def listed(scanner, damage):
    return [(location.line, each["request"]["url"][-1]) for location, each in scanner.scan(damage.append)]


def test_it_gives_the_named_fields_and_then_whole_records(tmp_path):
    other = ProfilesRecord(time="now")
    scanner = opened(tmp_path, A, b"\n", other.as_bytes() + b"\n", B, C)
    locations, summaries = zip(*scanner.scan(pytest.fail), strict=True)
    assert list(summaries) == [{"type": "exchange", "request": {"url": f"http://shop/{x}"}} for x in "abc"]
    assert [each.line for each in locations] == [2, 5, 6]
    assert list(map(scanner.read, reversed(locations))) == RECORDS[::-1]
    assert (scanner.header.seed, scanner.others) == (1, [other])


@pytest.mark.parametrize("cut", [40, len(C) - 1])
def test_a_later_scan_goes_on_where_the_writer_was(tmp_path, cut):
    scanner, damage = opened(tmp_path, A, C[:cut]), []
    first = listed(scanner, damage)
    with scanner.path.open("ab") as file:
        file.write(C[cut:] + B)
    assert first + listed(scanner, damage) == [(2, "a"), (3, "c"), (4, "b")]
    assert list(map(type, damage)) == [UnfinishedLine] * (cut == 40)


def test_damaged_lines_are_named_and_passed_over(tmp_path):
    damage = []
    assert listed(opened(tmp_path, A[:-9] + b"\n", A.replace(b'"url"', b'"uri"'), C), damage) == [(4, "c")]
    assert "s.jsonl:2: this line is not JSON" in str(damage[0])
    assert "s.jsonl:3: request.url" in str(damage[1])


def test_a_file_that_is_replaced_can_still_be_read(tmp_path):
    scanner = opened(tmp_path, A)
    ((location, _),) = scanner.scan(pytest.fail)
    scanner.path.unlink()
    scanner.path.write_bytes(HEADER + C)
    assert scanner.read(location) == RECORDS[0]


def test_a_line_that_is_overwritten_is_never_taken_for_the_old_one(tmp_path):
    scanner = opened(tmp_path, A)
    ((location, _),) = scanner.scan(pytest.fail)
    scanner.path.write_bytes(HEADER + C)
    with pytest.raises(UserError, match=r"s\.jsonl:2: this line has changed"):
        scanner.read(location)


def test_a_file_that_is_no_session_is_refused(tmp_path):
    with pytest.raises(UserError, match="cannot read it"):
        Scanner(tmp_path / "s.jsonl", Summary)
    (tmp_path / "s.jsonl").touch()
    with pytest.raises(NotASession):
        Scanner(tmp_path / "s.jsonl", Summary)
