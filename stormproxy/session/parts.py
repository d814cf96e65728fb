"""The base of everything in a session file."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from stormproxy.wire.json_values import serialise


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)

    def as_bytes(self, exclude: dict[str, Any] | None = None) -> bytes:
        try:
            return self.__pydantic_serializer__.to_json(self, exclude_none=True, exclude=exclude)
        except ValueError:  # A lone surrogate.
            return serialise(self.model_dump(exclude_none=True, exclude=exclude))
