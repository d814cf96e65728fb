"""What every client of a proxy's control API needs."""

import os
import ssl
from typing import Any


def client_options(token: str | None) -> dict[str, Any]:
    """For httpx. The API is plain HTTP and is reached directly, so neither root certificates nor proxies are loaded."""
    return {
        "headers": {b"authorization": b"Bearer " + os.fsencode(token.strip())} if token else {},
        "trust_env": False,
        "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    }
