"""How a suite describes its agent."""

import os
import re
import shlex
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny, ValidationInfo, model_validator

from stormproxy.config.documents import ConfigModel, OrElse, by_type, fold, folder_of, one_of, problem_at
from stormproxy.config.durations import Duration
from stormproxy.config.json_paths import checked_path

_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)")


def _expand(text: str) -> str:
    """Expand environment variables. An unset one is left as written, and reported before the agent is run."""
    return _VARIABLE.sub(lambda found: os.environ.get(found[1] or found[2], found[0]), text)


def _words(value: object) -> object:
    if isinstance(value, str):
        return shlex.split(value)
    # YAML reads a bare {port} as a mapping.
    return (
        ["{port}" if word == {"port": None} else word for word in value] if isinstance(value, list) else value
    )


def _milliseconds(value: object) -> object:
    return f"{value}ms" if re.fullmatch(r"[\d.]+", str(value).strip()) else value


def _url(text: str) -> str:
    if "$" not in text:
        try:
            url = urlsplit(text.replace("{port}", "1"))
            valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise ValueError("should be a URL, such as http://127.0.0.1:8000/invoke")
    return text


def _response_path(path: str) -> str:
    return checked_path(path, allow_dotted=True)


def _folder(path: Path, info: ValidationInfo) -> Path:
    folder = folder_of(info) / path.expanduser()
    if not folder.is_dir():
        raise ValueError(f"there is no folder {folder}; paths are relative to the suite")
    return folder


Expanded = Annotated[str, AfterValidator(_expand)]
Url = Annotated[Expanded, AfterValidator(str.strip), AfterValidator(_url)]
Command = Annotated[
    tuple[str, ...], Field(min_length=1), BeforeValidator(_words), OrElse(("string", "array"))
]
METHODS = ("get", "post", "put", "patch", "delete")


class AgentSpec(ConfigModel):
    type: str
    timeout: Annotated[Duration, BeforeValidator(_milliseconds), Field(gt=0), OrElse(("number",))] = 30.0
    """How long an answer may take. A bare number is milliseconds."""
    env: dict[str, Expanded] = Field(default_factory=dict)
    """Variables for an agent that stormproxy starts. `${NAME}` is taken from the environment."""
    cwd: Annotated[Path, AfterValidator(_folder)] = Field(default=Path(), validate_default=True)
    """Where it runs. By default, beside the suite."""
    start_timeout: Duration = 60.0
    """How long it may take to open its port, or to be imported."""
    history: Annotated[str, one_of("history", ("transcript", "latest"))] = "transcript"
    """What an agent that takes only text gets in a conversation: all of it so far, or the latest turn."""
    reset_endpoint: Url | None = None
    """A URL to POST to before each trial."""
    reset_function: str | None = None
    """Or a `module:function` to call."""

    @property
    def is_ours_to_start(self) -> bool:
        return True

    @property
    def can_have_copies(self) -> bool:
        return self.is_ours_to_start

    @property
    def shares_its_state(self) -> bool:
        """Whether copies of the agent share state, so that resetting it for one trial would disturb another."""
        return "{port}" not in self.reset_endpoint if self.reset_endpoint else self.reset_function is not None

    def unset_variables(self) -> list[str]:
        fields = self.model_dump(
            include={"env", "headers", "query_params", "endpoint", "reset_endpoint", "api_key"}
        )
        return list(dict.fromkeys(re.findall(r"\$\{(\w+)\}", str(fields))))


class CommandSpec(AgentSpec):
    """A program that reads the prompt on standard input and writes the answer to standard output."""

    command: Command
    """The program and its arguments. No shell is involved. Any `{prompt}` in them is replaced by the prompt."""


class HttpSpec(AgentSpec):
    """A server that takes the prompt in a request."""

    endpoint: Url
    """Its URL. With `start`, `{port}` stands for a free port."""
    start: Command | None = None
    """The command that starts it. Without one, it must be running already."""
    method: Annotated[str, one_of("method", METHODS), OrElse(("string",))] = "post"
    headers: dict[str, Expanded] = Field(default_factory=dict)
    query_params: dict[str, Expanded] = Field(default_factory=dict)
    request_template: str | dict[str, Any] | None = None
    """The body, with `{prompt}` where the prompt goes. By default `{"input": "{prompt}"}`."""
    response_path: Annotated[str, AfterValidator(_response_path)] | None = None
    """A JSONPath to the answer in a JSON response, such as `$.choices[0].message.content`."""
    parse_structured_input: bool = True
    """A prompt's lines of the form `Name: value` fill the template's `{name}`."""

    @model_validator(mode="after")
    def _port_is_told(self) -> "HttpSpec":
        told = any("{port}" in word for word in (*(self.start or ()), *self.env.values()))
        if "{port}" in self.endpoint and not (self.start and told):
            raise problem_at(
                "endpoint", "{port} needs a 'start' command that is given {port} too, or an 'env'"
            )
        if told and "{port}" not in self.endpoint:
            raise problem_at("endpoint", "the agent is started on {port}, so write {port} in this URL too")
        return self

    @property
    def is_ours_to_start(self) -> bool:
        return self.start is not None

    @property
    def can_have_copies(self) -> bool:
        return "{port}" in self.endpoint


class OpenAISpec(HttpSpec):
    """A server that speaks Chat Completions. `endpoint` is its base URL."""

    model: str = "default"
    api_key: Expanded | None = None
    stream: bool = False


class PythonSpec(AgentSpec):
    """A function, an object with `invoke`, or a LangChain runnable."""

    endpoint: Expanded | None = None
    """`module:name`. With only a module, the function that is marked @test_agent."""
    module: str | None = None
    """Another name for `endpoint`."""
    python: str | None = None
    """The interpreter. By default, stormproxy's own."""

    @model_validator(mode="after")
    def _is_named(self) -> "PythonSpec":
        if not self.target or "://" in self.target:
            raise problem_at("endpoint", "name the agent as module:name, such as my_agent:answer")
        return self

    @property
    def target(self) -> str:
        return (self.module or self.endpoint or "").strip()

    @property
    def shares_its_state(self) -> bool:
        return self.reset_endpoint is not None


def _implied_type(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    keys = set(map(fold, value))
    implied = "command" if "command" in keys else "python" if "module" in keys else "http"
    has_type = any(fold(key) == "type" and item for key, item in value.items())
    return value if has_type else value | {"type": implied}


AGENTS: dict[str, type[AgentSpec]] = {
    "http": HttpSpec,
    "openai": OpenAISpec,
    "command": CommandSpec,
    "python": PythonSpec,
    "langchain": PythonSpec,
}

AnyAgent = Annotated[
    SerializeAsAny[AgentSpec], by_type("agent type", AGENTS, default="http"), BeforeValidator(_implied_type)
]
