"""Parts of a suite that may be written in place, or named as a file."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationInfo

from stormproxy.config.documents import Document, OrElse, folder_of, notes_of
from stormproxy.core.errors import UserError
from stormproxy.rules.loading import load_profile
from stormproxy.rules.profile import Profile


def _profile(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return load_profile(value, folder_of(info))
    except UserError as error:
        raise ValueError(str(error)) from None


ProfileReference = Annotated[Profile, BeforeValidator(_profile), OrElse(("string",))]


def from_file[T](name: str, info: ValidationInfo, read: Callable[[Document], T]) -> T:
    """Read a file that the suite names. Its errors and warnings are reported as the suite's."""
    try:
        value = read(document := Document(folder_of(info) / name))
    except UserError as error:
        raise ValueError(str(error)) from None
    notes_of(info).extend(document.notes)
    return value
