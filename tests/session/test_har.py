import json

from stormproxy.session.har import write_har
from stormproxy.session.reader import read_session
from stormproxy.session.records import ExchangeRecord, SessionHeader, timestamp


def test_a_binary_body_is_marked_only_with_fields_that_har_allows(tmp_path):
    binary = {"body_base64": "/wD+"}
    exchange = ExchangeRecord(
        id=1,
        time=timestamp(),
        at=0,
        backend="tool",
        dialect="http",
        source="backend",
        request={"method": "POST", "url": "http://shop/upload", **binary},
        response={"status": 200, "end": "complete", "end_ms": 1, **binary},
    )
    records = (SessionHeader(time=timestamp(), seed=1), exchange)
    (tmp_path / "s.jsonl").write_bytes(b"".join(each.as_bytes() + b"\n" for each in records))

    write_har(read_session(tmp_path / "s.jsonl"), tmp_path / "s.har")

    (entry,) = json.loads((tmp_path / "s.har").read_text())["log"]["entries"]
    assert entry["request"]["postData"] == {"mimeType": "", "text": "/wD+", "_encoding": "base64"}
    assert entry["response"]["content"]["encoding"] == "base64"
