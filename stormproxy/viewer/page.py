"""The page itself: one HTML file with its style and script inside."""

import base64
import hashlib
import html
from pathlib import Path

from stormproxy.wire.json_values import Object, serialise

_STATIC = Path(__file__).with_name("static")
# The scripts share one scope. Only the last one runs anything as it loads.
_SCRIPTS = (
    "dom",
    "data",
    "claims",
    "findings",
    "lists",
    "story",
    "call",
    "maps",
    "details",
    "gameday",
    "live",
    "main",
)


def page(title: str, data: Object | None = None, plain_text: str = "") -> bytes:
    """Without `data`, the page asks the server for it. `plain_text` is shown where scripts are blocked."""
    style = (_STATIC / "style.css").read_text("utf-8")
    script = "\n".join(['"use strict";', *((_STATIC / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)])
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
        # With trusted types required, the browser refuses any attempt to turn a string into markup.
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    return (
        (_STATIC / "page.html")
        .read_text("utf-8")
        .format(
            policy=policy + "; connect-src 'self'" * (data is None),
            title=html.escape(title),
            style=style,
            plain_text=html.escape(plain_text or "The viewer needs JavaScript."),
            data=serialise(data).decode().replace("<", "\\u003c"),
            script=script,
        )
        .encode(errors="backslashreplace")
    )


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
