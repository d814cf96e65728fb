"""Ways to fail. A fault is written once, for every dialect, and never sleeps or touches a socket."""

from stormproxy.faults import connection, drift, errors, limits, malformed, model, timing, tools, truncation
from stormproxy.faults.base import Fault, Shot
from stormproxy.faults.registry import Registry

__all__ = ["FAULTS", "Fault", "Shot"]

FAULTS = Registry(
    timing.Latency,
    timing.SlowStream,
    timing.Stall,
    timing.Hang,
    timing.Bandwidth,
    errors.HttpError,
    limits.RateLimit,
    errors.QuotaExhausted,
    errors.Overloaded,
    errors.ServerError,
    errors.AuthError,
    errors.ContextOverflow,
    model.ContentFilter,
    errors.GatewayHtml,
    errors.StreamError,
    connection.Unreachable,
    connection.ResetConnection,
    connection.CutConnection,
    connection.DropResponse,
    truncation.EarlyEnd,
    truncation.MaxTokens,
    truncation.TruncatedBody,
    truncation.TruncatedToolCall,
    malformed.InvalidJson,
    malformed.EmptyResponse,
    malformed.Garbage,
    errors.ErrorIn200,
    drift.MissingUsage,
    drift.SchemaDrift,
    malformed.OddFraming,
    model.UnknownTool,
    model.BadToolArguments,
    model.DuplicateToolCall,
    model.Refusal,
    model.Reformat,
    tools.ToolError,
    tools.Injection,
    tools.Oversized,
    tools.SessionExpired,
)
