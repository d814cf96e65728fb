"""The errors of Gemini's Interactions API, which have a word for a code and none of Google's usual details."""

from stormproxy.dialects.api_errors import ApiError, ErrorKind
from stormproxy.dialects.gemini_errors import describe as describe_for_gemini
from stormproxy.wire.json_values import Object

BLOCKED_CODES = frozenset(
    {
        "safety",
        "recitation",
        "language",
        "prohibited_content",
        "spii",
        "blocklist",
        "jailbreak",
        "content_blocked",
    }
    | {"image_safety", "image_prohibited_content", "image_recitation", "image_other"}
)
BLOCKED_MESSAGE = (
    "Request blocked due to safety violations (harmful content). Please modify your input and retry."
)

_CODES = {
    401: "authentication",
    402: "payment_required",
    403: "permission_denied",
    404: "not_found",
    429: "rate_limit_exceeded",
    503: "service_unavailable",
}


def describe(api_error: ApiError) -> tuple[int, Object]:
    usual = describe_for_gemini(api_error)
    status = api_error.status or (401 if api_error.error_kind is ErrorKind.AUTH else usual["code"])
    code = _CODES.get(status, "api_error" if status >= 500 else "invalid_request")
    if api_error.error_kind is ErrorKind.QUOTA and status == 429:
        code = "quota_exceeded"
    return status, {"code": code, "message": usual["message"]}
