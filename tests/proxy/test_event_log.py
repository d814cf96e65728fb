import io
import json

from stormproxy.proxy.event_log import EventLog
from tests.session.test_tracing import SPAN, TRACE, exchange


def logged(record, **options):
    EventLog(stream := io.StringIO(), **options).exchange(record)
    return stream.getvalue()


def test_a_line_carries_the_trace_id_if_there_is_one():
    traced = exchange(f"00-{TRACE}-{SPAN}-01")
    assert logged(traced).endswith(f" trace_id={TRACE}\n") and "trace" not in logged(exchange())
    assert [json.loads(logged(each, as_json=True))["trace_id"] for each in (traced, exchange())] == [
        TRACE,
        None,
    ]
