"""An endpoint, a tool or a command, with what is known of its arguments and its reply."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from stormproxy.authoring.schemas import example_of, merged
from stormproxy.history import History
from stormproxy.history.calls import Call
from stormproxy.wire.json_values import Object, object_at

type Place = Literal["path", "query", "header", "body"]
type Action = Literal["read", "create", "change", "remove"]

PARAMETER = re.compile(r"\{([^{}:]+)(?::\w+)?\}")


@dataclass(frozen=True)
class Argument:
    place: Place
    is_required: bool = True
    schema: Object = field(default_factory=dict, repr=False, compare=False)


@dataclass(frozen=True)
class Sample:
    """A call that worked: one of a recording, or a step of a scenario that the project has."""

    arguments: dict[str, tuple[Place, Any]]
    status: int | None = None
    reply: Any = None
    """For a step, the parts of the reply that it expects or captures."""
    words: tuple[str, ...] = ()
    """A command's arguments that have no flag."""
    recording: tuple[History, Call] | None = None


@dataclass(eq=False)
class Interface:
    name: str
    """As gen-eval writes it: `POST /locks`, `mcp:acquire_lock` or `cli:lock list`."""
    service: str
    description: str = ""
    tags: tuple[str, ...] = ()
    arguments: dict[str, Argument] = field(default_factory=dict)
    is_described: bool = False
    """A schema says what it takes, even if that is nothing."""
    whole_body: Any = None
    """A body that is not an object, such as a list."""
    media_type: str | None = None
    """The type of its body, if it takes no JSON."""
    reply_schema: Object = field(default_factory=dict, repr=False)
    statuses: tuple[int, ...] = ()
    needs_credentials: bool = False
    samples: list[Sample] = field(default_factory=list)
    resource: str = ""
    """The stem of the word for what it acts on. Interfaces of one resource create, read and remove the same things."""
    action: Action = "read"

    def __post_init__(self) -> None:
        self.arguments = {name: Argument("path") for name in PARAMETER.findall(self.path)} | self.arguments

    @property
    def transport(self) -> str:
        return self.name[:3] if self.name.startswith(("mcp:", "cli:")) else "http"

    @property
    def method(self) -> str:
        return self.name.partition(" ")[0] if self.transport == "http" else ""

    @property
    def path(self) -> str:
        return self.name.partition(" ")[2] if self.transport == "http" else ""

    @property
    def writes(self) -> bool:
        return self.action != "read"

    @property
    def reply(self) -> Any:
        """A reply that shows which fields there are. None if nothing does."""
        if recorded := next((each for each in self.samples if each.recording), None):
            return recorded.reply
        if self.reply_schema:
            return example_of(self.reply_schema, is_reply=True)
        parts = {
            key: value for each in reversed(self.samples) for key, value in object_at(each.reply).items()
        }
        return parts or None

    def take(self, schema: Any) -> None:
        """Add the arguments of a body's schema."""
        if not (schema := merged(schema)):
            return
        self.is_described, example = True, example_of(schema)
        fields = {name: merged(each) for name, each in object_at(schema, "properties").items()}
        if not isinstance(example, dict):
            self.whole_body = example
        for name, value in object_at(example).items() if "example" in schema or "examples" in schema else ():
            fields[name] = fields.get(name, {}) | {"example": value}
        for name, each in fields.items():
            if not each.get("readOnly"):
                self.arguments.setdefault(name, Argument("body", name in schema["required"], each))

    def values_in(self, path: str) -> dict[str, str] | None:
        """The values of its parameters, if a request's path is its own."""
        pieces = PARAMETER.split(self.path.rstrip("/"))
        pattern = "(.+)".join(map(re.escape, pieces[::2]))
        found = re.fullmatch(f"{pattern}/?", path) if self.transport == "http" else None
        return dict(zip(pieces[1::2], found.groups(), strict=True)) if found else None


def fields_in(reply: Any, path: str = "$") -> Iterator[tuple[str, str, Any]]:
    """The JSONPath, name and value of each field of a reply and of the objects in it, the shallowest first."""
    level = [(path, reply)]
    while level:
        found = [
            (f"{at}.{name}" if name.isidentifier() else f"{at}[{name!r}]", name, value)
            for at, holder in level
            for name, value in object_at(holder).items()
        ]
        yield from found
        level = [(at, value) for at, _, value in found]
