"""The variables that send an unmodified agent through the proxy."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from stormproxy.wire.json_values import parse, text_at

REPLACING_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE")
ADDING_CA_VARIABLES = ("NODE_EXTRA_CA_CERTS",)

# Our proxy variables overwrite a corporate proxy's. This variable saves those, for a nested stormproxy to use.
INHERITED = "STORMPROXY_INHERITED"
_ROUTING = ("http_proxy", "https_proxy", "no_proxy")

BYPASS_ADVICE = (
    "Give the agent every variable that `stormproxy env` prints (HTTP_PROXY alone misses HTTPS), and make "
    "its client honour them: aiohttp needs trust_env=True, and httpx ignores them with trust_env=False or "
    "its own transport=. Or point its base URL at a --reverse listener. `stormproxy doctor` tries them. "
    "A stdio MCP server needs the probe, or `stormproxy mcp --` before its command."
)


def inherited_routing(environment: Mapping[str, str]) -> dict[str, str]:
    """The proxy settings that held before any stormproxy replaced them."""
    # Lower case wins, as it does in most clients.
    current = {name: environment.get(name, environment.get(name.upper(), "")) for name in _ROUTING}
    saved = parse(environment.get(INHERITED, ""))
    if text_at(saved, "stormproxy") in filter(None, (current["https_proxy"], current["http_proxy"])):
        return {name: text_at(saved, name) for name in _ROUTING}
    for name in ("http_proxy", "https_proxy"):
        current[name] = current[name] or environment.get("all_proxy", environment.get("ALL_PROXY", ""))
    return current


def agent_variables(proxy_url: str, roots: Path, environment: Mapping[str, str]) -> dict[str, str]:
    saved = {name: value for name, value in inherited_routing(environment).items() if value}
    return {
        **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), proxy_url),
        **dict.fromkeys(("NO_PROXY", "no_proxy"), ""),
        **dict.fromkeys((*REPLACING_CA_VARIABLES, *ADDING_CA_VARIABLES), str(roots)),
        "NODE_USE_ENV_PROXY": "1",
        INHERITED: json.dumps({"stormproxy": proxy_url, **saved}, separators=(",", ":")),
    }


def with_credentials(proxy_url: str, credentials: str | None) -> str:
    login = ":".join(quote(part, safe="") for part in (credentials or "").split(":", 1))
    return proxy_url.replace("://", f"://{login}@") if credentials else proxy_url


def shell_exports(variables: Mapping[str, str]) -> list[str]:
    return [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
