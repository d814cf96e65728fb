"""Parses and checks the values of the proxy's options."""

import os
from contextlib import suppress
from urllib.parse import urlsplit

import typer
from pydantic import ByteSize, TypeAdapter

from stormproxy.cli.options import each
from stormproxy.config.durations import parse_duration
from stormproxy.core.errors import UserError
from stormproxy.redaction.field_rules import FieldRules, field_name

_LEAST_BUDGET = 100_000


def duration(flag: str, text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise UserError(f"{flag}: {error}.") from None


def size(flag: str, text: str) -> int:
    try:
        if (count := TypeAdapter(ByteSize).validate_python(text)) >= _LEAST_BUDGET:
            return count
    except ValueError:
        pass
    raise UserError(f"{flag}: '{text}' is not a size of 100kB or more. Write it as 500MB or 2GB.")


def host_glob(text: str) -> str:
    if "/" in text:
        raise UserError(f"--intercept: '{text}' is not a host. Write it as api.example.com or *.example.com.")
    return text


def traces_url(text: str) -> str:
    """A receiver's base URL gets the usual path, as it does in OTEL_EXPORTER_OTLP_ENDPOINT."""
    with suppress(ValueError):
        url = urlsplit(text.strip() if "://" in text else f"http://{text.strip()}")
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and " " not in url.netloc:
            return url._replace(path=url.path.rstrip("/").removesuffix("/v1/traces") + "/v1/traces").geturl()
    # The text is not quoted, because it may hold a password.
    raise UserError("--otlp takes the URL of an OTLP/HTTP receiver. Write it as http://localhost:4318.")


def credentials(text: str | None) -> str | None:
    if text and not text.strip().partition(":")[2]:
        raise UserError("--proxy-auth takes USER:PASSWORD. Give both.")
    return text.strip() if text else None


def field_rules(keep: list[str] | None, also: list[str] | None) -> FieldRules:
    def names(flag: str, given: list[str] | None) -> tuple[str, ...]:
        try:
            return tuple(map(field_name, each(given)))
        except ValueError as error:
            raise UserError(f"{flag}: {error}.") from None

    return FieldRules(keep=names("--redact-keep", keep), also=names("--redact-also", also))


def patterns(context: typer.Context, given: list[str] | None) -> list[str]:
    """The --redact patterns. Their variable has one on each line, but Typer would split it at every space."""
    source = context.get_parameter_source("redact")
    is_variable = source is not None and source.name == "ENVIRONMENT"
    return list(filter(None, os.environ["STORMPROXY_REDACT"].splitlines())) if is_variable else given or []
