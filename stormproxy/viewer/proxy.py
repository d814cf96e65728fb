"""The control API of the proxy that the viewer watches. The page never learns the proxy's token."""

import httpx

from stormproxy.core.errors import UserError
from stormproxy.network.control_api import client_options
from stormproxy.wire.json_values import Object, object_at, parse, serialise, text_at


class Proxy:
    """Each method raises a UserError that says what to do."""

    def __init__(self, url: str, token: str | None) -> None:
        self.address = url.removeprefix("http://")
        self._http = httpx.Client(base_url=url, timeout=5, **client_options(token))

    def is_there(self) -> bool:
        try:
            return self._send("GET", "/healthz").content == b"ok\n"
        except UserError:
            return False

    def status(self) -> Object:
        return self._status_after("GET", "/v1/status")

    def apply(self, profile: str, duration: str) -> Object:
        return self._status_after("PUT", "/v1/profiles", serialise({"profiles": [profile], "for": duration}))

    def clear(self) -> Object:
        return self._status_after("DELETE", "/v1/profiles")

    def lines_after(self, cursor: str) -> tuple[bytes, str, bool]:
        """A header and the session's next lines, the cursor after them, and whether they follow with no gap."""
        response = self._send("GET", str(httpx.URL("/v1/session", params={"after": cursor})))
        if "x-cursor" not in response.headers:
            raise self._nobody()
        return response.content, response.headers["x-cursor"], response.headers.get("x-follows-on") == "true"

    def _status_after(self, method: str, path: str, body: bytes | None = None) -> Object:
        status = object_at(parse(self._send(method, path, body).content))
        if not text_at(status, "stormproxy"):
            raise self._nobody()
        return status

    def _send(self, method: str, path: str, body: bytes | None = None) -> httpx.Response:
        try:
            response = self._http.request(method, path, content=body)
        except httpx.HTTPError:
            raise self._nobody() from None
        if not response.is_success:
            why = text_at(parse(response.content), "error")
            raise UserError(f"The proxy refused: {why}") if why else self._nobody()
        return response

    def _nobody(self) -> UserError:
        return UserError(
            f"No stormproxy answers at {self.address}. Start one with `stormproxy`, "
            "or give its control address to `stormproxy ui --control HOST:PORT`."
        )
