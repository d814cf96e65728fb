"""A part of a whole as people write it: `0.2` or `20%`."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from stormproxy.config.scalars import OrElse


def _share(value: object) -> object:
    if isinstance(value, str) and value.strip().endswith("%"):
        try:
            share = float(value.strip()[:-1]) / 100
        except ValueError:
            raise ValueError(f"'{value}' is not a percentage; write one such as 20% or 2.5%") from None
        if share > 1:
            raise ValueError("should be at most 100%")
        return share
    if isinstance(value, int | float) and 1 < value <= 100:
        raise ValueError(f"should be less than or equal to 1; for a percentage, write {value:g}%")
    return value


Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_share), OrElse(("string",))]
