"""What calls to models cost, at the list prices in the genai-prices package. Nothing is fetched."""

import functools
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from stormproxy.dialects.reply import CHARACTERS_PER_TOKEN
from stormproxy.replay.index import time_of
from stormproxy.session.records import ExchangeRecord, ReplyRecord

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

# Behind a gateway or on loopback, a host does not show whose prices apply. The wire format is the next best sign.
_PROVIDERS = {"bedrock": "aws", "anthropic": "anthropic", "gemini": "google", "openai": "openai"}


class Spend(NamedTuple):
    tokens: int = 0
    usd: float = 0
    """For the tokens that have a price."""
    unpriced_tokens: int = 0
    estimated: bool = False
    """A reply counted no tokens, so they were estimated from its size."""


def spend_of(exchanges: Iterable[ExchangeRecord]) -> Spend:
    total = Spend()
    for each in exchanges:
        # A reply that a fault made up cost nothing.
        if each.source != "fault" and (tokens := each.likely_tokens):
            usd = _price_of(each)
            total = Spend(
                total.tokens + tokens,
                total.usd + (usd or 0),
                total.unpriced_tokens + tokens * (usd is None),
                total.estimated or not each.tokens,
            )
    return total


def _price_of(exchange: ExchangeRecord) -> float | None:
    # Ollama runs on the user's own machine, whatever its model is called.
    if not exchange.model or exchange.dialect == "ollama":
        return None
    origin = exchange.request.url.partition("?")[0]
    if (known := _look_up(exchange.model, origin, exchange.dialect.partition("_")[0])) is None:
        return None
    from genai_prices import Usage

    reply = (exchange.upstream or exchange.response).reply or ReplyRecord()
    sent = (
        (reply.input_tokens or 0)
        if exchange.tokens
        else len(exchange.request.content) // CHARACTERS_PER_TOKEN
    )
    usage = Usage(
        input_tokens=sent,
        output_tokens=exchange.likely_tokens - sent,
        cache_read_tokens=reply.cached_tokens,
        cache_write_tokens=reply.cache_write_tokens,
    )
    when = time_of(exchange)
    # A backend's counts may not add up, as when it reports more cached tokens than it was sent.
    with suppress(ValueError):
        return float(known.model.calc_price(usage, known.provider, genai_request_timestamp=when).total_price)
    return None


@functools.lru_cache(maxsize=256)
def _look_up(model: str, url: str, family: str) -> "PriceCalculation | None":
    # This is imported late, because it would add a fifth of a second to commands that price nothing.
    from genai_prices import Usage, calc_price

    name = model.rpartition("/")[2]
    with suppress(LookupError):
        return calc_price(Usage(), model, provider_api_url=url)
    for provider in dict.fromkeys((None, _PROVIDERS.get(family))):
        with suppress(LookupError):
            return calc_price(Usage(), name, provider_id=provider)
    return None
