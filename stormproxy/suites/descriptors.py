"""An interface descriptor: the services that step scenarios talk to."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field, PositiveFloat, model_validator

from stormproxy.config.documents import ConfigModel, OneOrMany, fold, folder_of, one_of
from stormproxy.suites.agents import Command, Expanded

type Schema = Any
"""A JSON Schema, from which drafts take their values."""


class _LenientModel(ConfigModel):
    """Unknown keys are ignored, because descriptors also carry schemas and settings for other tools."""

    model_config = ConfigDict(extra="ignore")

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {fold(key): value for key, value in data.items() if value is not None}


class Auth(_LenientModel):
    type: Annotated[str, one_of("auth type", ("api_key", "bearer", "basic", "none"))] = "none"
    header: str = "X-API-Key"
    env_var: str | None = None
    value: Expanded | None = None


class Endpoint(_LenientModel):
    path: str
    method: Annotated[str, AfterValidator(str.upper)] = "GET"
    description: str = ""
    tags: tuple[str, ...] = ()
    request_schema: Schema = None
    response_schema: Schema = None


class Operation(_LenientModel):
    name: str
    subcommands: tuple[str, ...] = ()
    description: str = ""
    tags: tuple[str, ...] = ()
    input_schema: Schema = None
    args_schema: Schema = None
    """For a command, its flags, as the properties of an object."""


class Service(_LenientModel):
    name: str
    type: Annotated[str, one_of("service type", ("http", "mcp", "cli", "browser"))]
    base_url: Expanded | None = None
    openapi_spec: Annotated[Path, AfterValidator(lambda path, info: folder_of(info) / path)] | None = None
    """An OpenAPI file, whose endpoints count as the service's."""
    auth: Auth = Auth()
    mcp_url: Expanded | None = None
    command: Command | None = None
    """The program of a `cli`, or of an MCP server on stdio."""
    json_flag: str | None = None
    endpoints: tuple[Endpoint, ...] = ()
    tools: tuple[Operation, ...] = ()
    commands: tuple[Operation, ...] = ()


class Database(_LenientModel):
    name: str
    type: Annotated[str, AfterValidator(fold)]
    dsn_env: str | None = None
    dsn: Expanded | None = None
    """In place of `dsn_env`. For SQLite, the file."""
    tables: Annotated[tuple[Any, ...], OneOrMany] = ()
    """The names of its tables, for drafts that are written while it cannot be read."""


class Startup(_LenientModel):
    command: str | None = None
    health_check: Expanded | None = None
    health_timeout_seconds: PositiveFloat = 60
    seed_command: str | None = None
    teardown: str | None = None


class Descriptor(_LenientModel):
    project: str = ""
    services: tuple[Service, ...] = ()
    state_verifiers: tuple[Database, ...] = ()
    startup: Startup | None = None
    scenario_dirs: Annotated[
        tuple[Annotated[Path, AfterValidator(lambda path, info: folder_of(info) / path)], ...], OneOrMany
    ] = Field(default=())

    @property
    def interfaces(self) -> dict[str, Endpoint | Operation]:
        """Every endpoint, tool and command, under the name that gen-eval gives it."""
        found: dict[str, Endpoint | Operation] = {}
        for service in self.services:
            found |= {f"{each.method} {each.path}": each for each in service.endpoints}
            found |= {f"mcp:{each.name}": each for each in service.tools}
            found |= {
                f"cli:{each.name} {sub}".strip(): each
                for each in service.commands
                for sub in each.subcommands or ("",)
            }
        return found
