"""Commands that describe stormproxy itself."""

import json
from enum import StrEnum
from typing import Annotated

import typer

from stormproxy.config.bundled import bundled
from stormproxy.core.errors import UserError


def profiles(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME|FILE]...", show_default=False)] = None,
) -> None:
    """Describe the built-in profiles, or the ones named."""
    from stormproxy.reports.reference import describe_profile
    from stormproxy.rules.loading import built_in_profiles, load_profile

    print(*(describe_profile(load_profile(name)) for name in names or built_in_profiles()), sep="\n\n")


def faults(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", show_default=False)] = None,
) -> None:
    """Describe the faults; name one to see what its parameters mean."""
    from stormproxy.config.documents import choose
    from stormproxy.faults import FAULTS
    from stormproxy.reports.reference import describe_fault, list_faults

    try:
        chosen = [FAULTS[choose("fault", name, FAULTS)] for name in names or ()]
    except ValueError as error:
        raise UserError(str(error)) from None
    print("\n\n".join(map(describe_fault, chosen)) if chosen else list_faults())


class SchemaKind(StrEnum):
    PROFILE = "profile"
    SUITE = "suite"
    PLAN = "plan"


def schema(kind: Annotated[SchemaKind, typer.Argument(show_default=False)]) -> None:
    """Print the JSON Schema of profiles, suites or game day plans, for an editor."""
    from stormproxy.reports.schemas import schema_of

    print(json.dumps(schema_of(kind), indent=2))


def addon() -> None:
    """Print the path of the script for your own mitmproxy: mitmdump -s "$(stormproxy addon)"."""
    print(bundled("addons") / "stormproxy_addon.py")
