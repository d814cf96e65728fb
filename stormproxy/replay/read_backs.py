"""Makes a live read agree with the trial that sends it.

The real backend holds the clean run's writes, and none of the trial's. So a read must not show a write that has not
landed in this trial, and must find one that has, although the trial gave it another reference.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from stormproxy.dialects import ApiCall, ToolDialect
from stormproxy.dialects.framing import Event, framing_for
from stormproxy.dialects.slots import remove
from stormproxy.replay.traces import Trace, remove_items
from stormproxy.replay.volatile import Change
from stormproxy.session.records import ExchangeRecord
from stormproxy.wire.compression import Decoder, Undecodable, encoding_of, is_known
from stormproxy.wire.json_values import as_text, parse
from stormproxy.wire.messages import BODY_LIMIT, Data, End, Head, Request, Step, Steps

_REFERENCE = re.compile(r"[\w-]{8,}")


class ReadBacks:
    def __init__(self, clean_writes: Iterable[Trace]) -> None:
        self._missing = list(clean_writes)
        """The clean run's writes that have not landed in this trial."""
        self._references: dict[str, str] = {}
        """The words that the agent made up for this trial's writes, and the clean run's in their place."""

    def note_write(self, recorded: ExchangeRecord, changes: Iterable[Change], *, has_landed: bool) -> None:
        if has_landed and (trace := Trace.of(recorded)) in self._missing:
            self._missing.remove(trace)
        self._references |= {
            each.new: each.old
            for each in changes
            if not each.is_incidental and len(each.old) == len(each.new) and _REFERENCE.fullmatch(each.new)
        }

    def request_for(self, read: Request) -> Request:
        """The read as the backend should get it. A function cannot be given other arguments."""
        target, body = read.target, read.body
        for new, old in self._references.items() if read.method != "CALL" else ():
            target, body = target.replace(new, old), body.replace(new.encode(), old.encode())
        return read if (target, body) == (read.target, read.body) else replace(read, target=target, body=body)

    def revision_for(self, read: ApiCall) -> Callable[[Steps], Steps] | None:
        needs_one = self._missing or self._references
        return partial(_revised, read, list(self._missing), dict(self._references)) if needs_one else None


def wordings_of(read: ExchangeRecord) -> list[ExchangeRecord]:
    """The exchange itself or, for a read whose references were changed, one copy in each run's words.

    A later trial knows its own references as those of whichever run's write it was matched with.
    """
    response = read.upstream or read.response
    if not (read.backend == "tool" and read.forwarded and (body := response.body)):
        return [read]
    sent, forwarded = (
        _REFERENCE.findall(f"{each.url} {each.body}") for each in (read.request, read.forwarded)
    )
    for new, old in zip(sent, forwarded, strict=False):
        body = body.replace(new, old)
    side = "upstream" if read.upstream else "response"
    as_forwarded = read.model_copy(update={side: response.model_copy(update={"body": body})})
    return [read.model_copy(update={"forwarded": None}), as_forwarded]


async def _revised(read: ApiCall, missing: list[Trace], references: dict[str, str], backend: Steps) -> Steps:
    held: list[Step] = [head := await anext(backend)]
    # A GET's stream may never end, so it is not waited for.
    if isinstance(head, Head) and not (framing_for(head.headers).streamed and read.request.method == "GET"):
        size = 0
        while size < BODY_LIMIT and isinstance(held[-1], Head | Data):
            held.append(step := await anext(backend))
            size += len(step.content) if isinstance(step, Data) else 0
        if isinstance(held[-1], End) and 200 <= head.status < 300 and (body := _body_of(head, held)):
            held = _without(read, missing, references, head, body) or held
    for step in held:
        yield step
    async for step in backend:
        yield step


def _body_of(head: Head, steps: list[Step]) -> bytes:
    encoding, content = (
        encoding_of(head.headers),
        b"".join(each.content for each in steps if isinstance(each, Data)),
    )
    try:
        return Decoder(encoding).feed(content) if is_known(encoding) else b""
    except Undecodable:
        return b""


def _without(
    read: ApiCall, missing: list[Trace], references: dict[str, str], head: Head, body: bytes
) -> list[Step] | None:
    """The reply without the missing writes, and in this trial's words. None if that changes nothing."""
    assert isinstance(read.dialect, ToolDialect)
    framing = framing_for(head.headers)
    events = framing.split(body)
    # Only HTTP has a usual way to say that one thing is not there, and only a path names one thing.
    names_one = (
        read.dialect.is_http and not read.rpc and any(each in read.request.path for each in references)
    )
    for trace in missing if read.dialect.is_http and not read.rpc else ():
        is_asked_for = names_one or (trace.id and read.request.path.endswith(f"/{trace.id}"))
        if is_asked_for and trace.marks(events[0].data, read):
            return read.dialect.failure(read, "Not found", 404).steps()
    for event in events:
        _remove_from(event, read, missing)
    revised = b"".join(map(framing.render, events))
    for new, old in references.items():
        revised = revised.replace(old.encode(), new.encode())
    length = None if framing.streamed else len(revised)
    return None if revised == body else [head.reframed(length), Data(revised), End()]


def _remove_from(event: Event, read: ApiCall, missing: list[Trace]) -> None:
    assert isinstance(read.dialect, ToolDialect)
    single_items, is_a_list = [], False
    for part in (part for copy in read.dialect.outputs(read, event) for part in copy):
        value = parse(part.text) if part.text else part.value
        if remove_items(value, missing, read):
            part.put(as_text(value) if part.text else value)
            is_a_list = True
        elif any(trace.marks(value, read) for trace in missing):
            single_items.append(part.holder)
    # An MCP server may send a list once as a whole, and once as a block for each item.
    if is_a_list:
        _remove_anywhere(event.data, single_items)


def _remove_anywhere(value: Any, unwanted: list[Any]) -> None:
    if isinstance(value, list):
        remove(value, unwanted)
    for item in value.values() if isinstance(value, dict) else ():
        _remove_anywhere(item, unwanted)
