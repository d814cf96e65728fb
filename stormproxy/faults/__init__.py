"""Ways to fail. A fault is written once, for every dialect, and never sleeps or touches a socket."""

from stormproxy.faults import connection, errors, malformed, timing, truncation
from stormproxy.faults.base import Fault, Shot

__all__ = ["FAULTS", "Fault", "Shot"]

_BUILT_IN: tuple[type[Fault], ...] = (
    timing.Latency,
    timing.SlowStream,
    timing.Stall,
    timing.Hang,
    errors.HttpError,
    errors.RateLimit,
    errors.Overloaded,
    errors.ServerError,
    errors.GatewayHtml,
    errors.StreamError,
    connection.ResetConnection,
    connection.CutConnection,
    connection.DropResponse,
    truncation.EarlyEnd,
    truncation.MaxTokens,
    truncation.TruncatedBody,
    malformed.InvalidJson,
    malformed.EmptyResponse,
    malformed.Garbage,
)
FAULTS = {fault.name: fault for fault in _BUILT_IN}
