"""Look-ups in mitmproxy's `Headers`. A request makes some twenty, and its own go through five layers of calls."""

from typing import Any

from mitmproxy.http import Headers


def get_all(headers: Headers, name: str | bytes) -> list[str]:
    wanted = (name.encode("utf-8", "surrogateescape") if isinstance(name, str) else name).lower()
    return [
        value.decode("utf-8", "surrogateescape") for key, value in headers.fields if key.lower() == wanted
    ]


def get(headers: Headers, name: str | bytes, default: Any = None) -> Any:
    return ", ".join(values) if (values := get_all(headers, name)) else default


def contains(headers: Headers, name: str | bytes) -> bool:
    return bool(get_all(headers, name))
