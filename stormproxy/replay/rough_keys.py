"""A hash that equal requests share, and that costs a small part of what a request's canonical shape does."""

import functools
from typing import Any

from stormproxy.dialects.idempotency import may_name_a_key
from stormproxy.dialects.normalising import may_be_renumbered, normalise_rpc
from stormproxy.replay.canonical import is_volatile_field
from stormproxy.replay.shapes import address_of
from stormproxy.session.records import Volatility
from stormproxy.wire.json_values import Object, parse


class RoughKeys:
    """A key is the sum of the hashes of a request's values, so their order does not count.

    It leaves out every field that `canonical` may change or remove, so it is the same before and after. Requests that
    differ may share a key, and a key means nothing to another process.
    """

    def __init__(self, volatility: Volatility) -> None:
        self._volatility = volatility
        self._inner_path = functools.lru_cache(4096)(self._inner_path_of)
        self._of_url = functools.lru_cache(1024)(lambda *request: self._of_address(address_of(*request)))

    def of_shape(self, shape: Object) -> int:
        return self._of_address(shape) + self._sum(shape["body"] or {}, ".body")

    def of_request(self, method: str, url: str, body: str) -> int | None:
        """None if the key can only be had from the shape, as when the body is not JSON."""
        if not body.isascii():
            body = body.encode(errors="backslashreplace").decode()
        value = parse(body) if body else {}
        if self._volatility.patterns or not isinstance(value, (dict, list)):
            return None
        if isinstance(value, dict):
            normalise_rpc(value)
        return self._of_url(method, url) + self._sum(value, ".body")

    def _of_address(self, shape: Object) -> int:
        return hash((shape["method"], shape["host"], shape["path"])) + self._sum(shape["query"], ".query")

    def _sum(self, value: Any, path: str) -> int:
        total = 0
        if type(value) is dict:
            inner_path = self._inner_path
            for key, item in value.items():
                if inner := inner_path(path, key):
                    total += hash((inner, item)) if type(item) is str else self._sum(item, inner)
        elif type(value) is list:
            for item in value:
                total += self._sum(item, path)
        else:
            total = hash((path, str(value)))
        return total

    def _inner_path_of(self, path: str, key: str) -> str | None:
        """None if the field is left out."""
        inner = f"{path}.{key}"
        is_left_out = (
            may_name_a_key(key)
            or may_be_renumbered(inner.removeprefix(".body."))
            or is_volatile_field(inner, self._volatility)
        )
        return None if is_left_out else inner
