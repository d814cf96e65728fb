"""Fuzzes our own parsers with atheris: `python benchmarks/fuzz.py TARGET -max_total_time=SECONDS [CORPUS]`.

Random bytes seldom make JSON, so most inputs are the tests' own samples with some values swapped for others.
"""

import json
import sys
import tempfile
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parent.parent))

with atheris.instrument_imports(include=["stormproxy"]):
    from stormproxy.core.errors import UserError
    from stormproxy.dialects.framing import framing_for
    from stormproxy.faults import FAULTS
    from stormproxy.redaction.masking import Mask
    from stormproxy.redaction.redactor import Redactor
    from stormproxy.replay.recording import Recording
    from stormproxy.reports.timeline import exchange_in_full, timeline
    from stormproxy.session.har import write_har
    from stormproxy.session.reader import read_session
    from tests.support.fuzzing import SAMPLES, carry

MEDIA_TYPES = (
    "text/event-stream",
    "application/x-ndjson",
    "application/vnd.amazon.eventstream",
    "application/json",
)
ODD_VALUES = (
    None,
    True,
    0,
    -1,
    1.5,
    10**30,
    float("nan"),
    "",
    "\ud83d",
    "half of \ud83d, and enough text after it to survive a cut",
    "{",
    "http://[",
    "null",
    [],
    [None],
    [[]],
    [{}],
    {},
)
SESSIONS = [
    [json.loads(line) for line in path.read_bytes().splitlines()]
    for path in (Path(__file__).parent.parent / "tests/frozen").glob("session-*.jsonl")
]
SCRATCH = Path(tempfile.mkdtemp(prefix="fuzz-"))


def slots(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from slots(value[key])


def damaged(value, source):
    holder = [json.loads(json.dumps(value))]
    for _ in range(source.ConsumeIntInRange(0, 3)):
        places = list(slots(holder))
        parent, key = source.PickValueInList(places)
        other, other_key = source.PickValueInList(places)
        kind = source.ConsumeIntInRange(0, 3)
        if kind == 0 and parent is not holder:
            del parent[key]
        else:
            new = (source.ConsumeUnicode(12), other[other_key], source.PickValueInList(list(ODD_VALUES)))[
                kind - 1
            ]
            parent[key] = json.loads(json.dumps(new))
    return holder[0]


def framings(data):
    source = atheris.FuzzedDataProvider(data)
    headers, step = (
        [("content-type", source.PickValueInList(list(MEDIA_TYPES)))],
        source.ConsumeIntInRange(1, 40),
    )
    body, framing = source.ConsumeBytes(4096), framing_for(headers)
    events = [event for at in range(0, len(body), step) for event in framing.feed(body[at : at + step])]
    events += framing.close()
    assert b"".join(map(framing.render, events)) == body
    assert [each.payload for each in events if each.payload] == [
        each.payload for each in framing_for(headers).split(body) if each.payload
    ]


def dialects(data):
    source = atheris.FuzzedDataProvider(data)
    path, request, media_type, events = source.PickValueInList(SAMPLES)
    fault = source.PickValueInList([name for name in FAULTS.built_in if name != "oversized"])
    events = damaged(events, source)
    carry(fault, path, damaged(request, source), media_type, events if isinstance(events, list) else [events])


def sessions(data):
    source = atheris.FuzzedDataProvider(data)
    lines = damaged(source.PickValueInList(SESSIONS), source)
    path = SCRATCH / "session.jsonl"
    text = "".join(json.dumps(line) + "\n" for line in (lines if isinstance(lines, list) else [lines]))
    path.write_bytes(text.encode() + source.ConsumeBytes(20))
    try:
        session = read_session(path)
    except UserError:
        return
    recording = Recording(session.exchanges, session.volatility)
    for exchange in session.exchanges:
        recording.take(exchange.request)
        list(exchange_in_full(exchange))
    list(timeline(session))
    write_har(session, SCRATCH / "session.har")
    (SCRATCH / "session.har").unlink()


def redaction(data):
    text = atheris.FuzzedDataProvider(data).ConsumeUnicode(300)
    redactor = Redactor({}, Mask([r"\d\d", "n.", r"\\"], personal=True))
    redactor.body(data)
    json.loads(Mask([r"\d\d", "n.", '"'], personal=True)(json.dumps({"text": text, "n": 123})))


if __name__ == "__main__":
    target = {each.__name__: each for each in (framings, dialects, sessions, redaction)}[sys.argv.pop(1)]
    atheris.Setup(sys.argv, target)
    atheris.Fuzz()
