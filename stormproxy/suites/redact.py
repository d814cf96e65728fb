"""A suite's `redact` section."""

from typing import Annotated, Self

from pydantic import AfterValidator

from stormproxy.config.documents import ConfigModel, OneOrMany
from stormproxy.redaction.field_rules import FieldRules, field_name

Names = Annotated[tuple[Annotated[str, AfterValidator(field_name)], ...], OneOrMany]


class Redact(ConfigModel):
    """Corrections to what is taken for a secret, by the name of its field."""

    keep: Names = ()
    """Fields that hold ordinary data, although their names suggest a secret."""
    also: Names = ()
    """Fields whose values are always removed."""

    @property
    def rules(self) -> FieldRules:
        return FieldRules(keep=self.keep, also=self.also)

    def extended(self, more: FieldRules) -> Self:
        return self.model_copy(update=dict(self.rules | more))
