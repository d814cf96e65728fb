"""Builds the steps of one draft, and passes values from each step to those after it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from stormproxy.authoring.catalogue import Catalogue
from stormproxy.authoring.interfaces import PARAMETER, Argument, Interface, Place, Sample, fields_in
from stormproxy.authoring.names import key_of, resource_named_by, singular, slug, unused
from stormproxy.authoring.schemas import example_of, fits, merged, stated_values, type_of
from stormproxy.redaction.markers import has_marker
from stormproxy.redaction.secret_names import is_secret_field
from stormproxy.scenarios.variables import names_in
from stormproxy.wire.json_values import Object, as_text, object_at

type Arguments = dict[str, tuple[Place, Any]]
type Key = tuple[str, ...]


@dataclass(frozen=True)
class Sent:
    interface: Interface
    arguments: Arguments
    step: Object

    @property
    def values(self) -> Object:
        """The plain values, which a reply or a row may be expected to repeat. A service may reformat a time."""
        return {
            name: value
            for name, (place, value) in self.arguments.items()
            if place != "header" and isinstance(value, str | int | float) and not is_secret_field(name)
            if not re.match(r"\d{4}-\d\d-\d\dT", str(value))
        }


class StepBuilder:
    def __init__(self, catalogue: Catalogue, variables: Mapping[str, str]) -> None:
        self.catalogue = catalogue
        self.steps: list[Object] = []
        self.cleanup: list[Object] = []
        self.notes: list[str] = []
        self.guessed: list[Interface] = []
        """The interfaces for which no material gave all that they take."""
        self.examples: Object = {}
        """For each variable, as it is written in a step, a value that it might have."""
        self._variables = {key_of(name): f"{{{{ {name} }}}}" for name in variables}
        self._known: dict[tuple[str, Key], Any] = {}

    def known(self, name: str, resource: str) -> Any:
        """What an earlier step sent or captured. A `path` is taken for the `file_path` of the same resource."""
        key = key_of(name, resource)
        owner = resource_named_by(key) or resource
        alike = (
            value for (of, each), value in self._known.items() if of == owner and each[-len(key) :] == key
        )
        return self._known.get((owner, key), next(alike, None))

    def remember(self, name: str, resource: str, value: Any) -> None:
        key = key_of(name, resource)
        self._known[resource_named_by(key) or resource, key] = value

    def wanted(self, interface: Interface) -> dict[str, Argument]:
        """The arguments to send: those that are required, and those of a call that worked."""
        sample = self._sample_of(interface).arguments
        wanted = {name: each for name, each in interface.arguments.items() if each.is_required}
        for name, (place, _) in sample.items():
            if interface.writes or not (interface.is_described or place == "query"):
                wanted.setdefault(name, interface.arguments.get(name, Argument(place)))
        if interface.action == "create":
            # A thing may be addressed by a field that is optional, such as a user's name.
            own = (each for each in self.catalogue.interfaces.values() if each.resource == interface.resource)
            in_paths = {key_of(name) for each in own for name in PARAMETER.findall(each.path)} - {
                key_of("id")
            }
            wanted |= {name: each for name, each in interface.arguments.items() if key_of(name) in in_paths}
        if interface.action in ("create", "change") and all(each.place != "body" for each in wanted.values()):
            fields = [(name, each) for name, each in interface.arguments.items() if each.place == "body"]
            wanted |= [pair for pair in fields if not resource_named_by(key_of(pair[0], "own"))][:2]
        return wanted

    def arguments_for(self, interface: Interface) -> Arguments:
        if interface.writes and not (
            interface.is_described or interface.samples or interface.method == "DELETE"
        ):
            self.guessed.append(interface)
            self.notes.append(
                f"Nothing shows what {interface.name} takes, so it is sent no fields. "
                "Name a recording with --from or a file with --openapi, or give the suite a `model`."
            )
        if interface.media_type:
            self.notes.append(
                f"{interface.name} takes {interface.media_type}, and a step can only send JSON."
            )
        return {
            name: (each.place, self._value(interface, name, each))
            for name, each in self.wanted(interface).items()
        }

    def seen_values(self, interface: Interface, name: str, *, are_real: bool = False) -> Iterator[Any]:
        """The values of this argument in calls that worked and, unless they must be real, in its schema."""
        key = key_of(name, interface.resource)
        schema = interface.arguments[name].schema if name in interface.arguments else {}
        others = (each for each in self.catalogue.interfaces.values() if each is not interface)
        for each in (interface, *others):
            if each.resource == interface.resource or resource_named_by(key):
                given = (pair for sample in each.samples for pair in sample.arguments.items())
                values = (value for own, (_, value) in given if key_of(own, each.resource) == key)
                yield from (
                    value for value in values if not (names_in(text := as_text(value)) or has_marker(text))
                )
            if each is interface and not are_real:
                yield from stated_values(schema)

    def step(self, interface: Interface, arguments: Arguments, name: str = "") -> Object:
        def placed(place: str) -> Object:
            return {key: value for key, (own, value) in arguments.items() if own == place}

        step: Object = {"id": self.new_id(name or name_of(interface)), "transport": interface.transport}
        if sum(each.type == interface.transport for each in self.catalogue.descriptor.services) > 1:
            step["service"] = interface.service
        if interface.transport == "mcp":
            return step | {"tool": interface.name[4:], "params": placed("body")}
        if interface.transport == "cli":
            words = list(self._sample_of(interface).words)
            for key, value in placed("body").items():
                words += [f"--{key.replace('_', '-')}", *([] if value is True else [as_text(value)])]
            return step | {"command": interface.name[4:]} | ({"args": words} if words else {})
        path = PARAMETER.sub(lambda found: _in_url(placed("path")[found[1]]), interface.path)
        query = "&".join(f"{key}={_in_url(value)}" for key, value in placed("query").items())
        step |= {"method": interface.method, "endpoint": f"{path}{'?' * bool(query)}{query}"}
        headers = {key: as_text(value) for key, value in placed("header").items()}
        body = interface.whole_body or placed("body")
        return step | ({"headers": headers} if headers else {}) | ({"body": body} if body else {})

    def new_id(self, name: str) -> str:
        return unused(slug(name, "_"), [each["id"] for each in (*self.steps, *self.cleanup)])

    def capture(self, step: Object, name: str, path: str, example: Any = None) -> str:
        """Returns the variable, as a later step writes it."""
        name = unused(slug(name, "_"), [own for each in self.steps for own in each.get("capture", ())])
        step.setdefault("capture", {})[name] = path
        self.examples[f"{{{{ {name} }}}}"] = example
        return f"{{{{ {name} }}}}"

    def success_of(self, interface: Interface, values: Object) -> Object:
        """What a call that worked must give. Its reply repeats those of the values that it has fields for."""
        seen = [each.status for each in interface.samples if each.status][:1]
        statuses = seen or [each for each in interface.statuses if 200 <= each < 300]
        statuses = statuses or ([200, 201, 202, 204] if interface.writes else [200])
        expect: Object = {"status_one_of": statuses} if statuses[1:] else {"status": statuses[0]}
        expect = {"http": expect, "cli": {"exit_code": 0}, "mcp": {}}[interface.transport]
        reply = object_at(interface.reply)
        body: Object = {name: True for name in ("success", "ok") if reply.get(name) is True}
        unused_values = {key_of(name, interface.resource): value for name, value in values.items()}
        for path, name, example in fields_in(reply):
            # A deeper `id` is that of something else.
            is_own = path.removeprefix("$.").removesuffix(name).rstrip(".") in ("", "data", "result")
            value = unused_values.pop(key_of(name, interface.resource), None) if is_own else None
            sent = self.examples.get(value, value) if isinstance(value, str) else value
            is_alike = None in (example, sent) or isinstance(example, str) == isinstance(sent, str)
            if value is not None and is_alike and not _is_changed(interface, name, example):
                body[path.removeprefix("$.")] = value
        return (expect | {"body": body} if body else expect) or {"not_empty": True}

    def _sample_of(self, interface: Interface) -> Sample:
        """The first of those that take the most of what the draft already knows."""

        def fit(sample: Sample) -> int:
            return sum(self.known(name, interface.resource) is not None for name in sample.arguments)

        return max(interface.samples, key=fit, default=Sample({}))

    def _value(self, interface: Interface, name: str, argument: Argument) -> Any:
        key, known = key_of(name, interface.resource), self.known(name, interface.resource)
        is_new_value = (
            interface.action == "change" and argument.place == "body" and not resource_named_by(key)
        )
        if known is not None and not (is_new_value and interface.method in ("PUT", "PATCH")):
            like = self._sample_of(interface).arguments.get(name, ("", example_of(argument.schema)))[1]
            return [known] if isinstance(like, list) and not isinstance(known, list) else known
        if key in self._variables:
            return self._variables[key]
        if "idempoten" in name.lower() and "format" not in argument.schema:
            return "{{ step_start_time }}"  # With a fixed key, only the first run would write.
        names_a_thing = resource_named_by(key) or argument.place == "path"
        # A draft removes only what it made, or what the user names.
        is_risky = interface.method == "DELETE" and argument.place == "path"
        seen = () if is_secret_field(name) or is_risky else self.seen_values(interface, name)
        if (value := next((each for each in seen if each != known), None)) is not None:
            return value
        made_up = example_of(argument.schema, name)
        is_chosen = interface.action == "create" and resource_named_by(key) in (None, interface.resource)
        is_free = argument.place == "header" or (is_chosen and argument.place != "path") or not names_a_thing
        # A recording holds only a marker for a secret, and no other value would work in its place.
        was_secret = has_marker(as_text(self._sample_of(interface).arguments.get(name, ("", ""))[1]))
        if is_free and made_up is not None and not was_secret and fits(made_up, argument.schema):
            return _other_than(known, made_up, argument.schema)
        self.guessed.append(interface)
        self.notes.append(
            f"Nothing gives a value for the `{name}` of {interface.name}. "
            f"Set `{slug(name, '_')}` under the suite's `variables`, or name a recording with --from."
        )
        return f"{{{{ {slug(name, '_')} }}}}"


def name_of(interface: Interface) -> str:
    """A few words for it, such as `create task` or `list tasks`."""
    if interface.transport != "http":
        return interface.name[4:]
    *_, last = parts = [
        each for each in interface.path.rstrip("/").split("/") if not re.fullmatch(r"api|v\d.*", each)
    ]
    fixed = [each for each in parts if each and "{" not in each]
    at = next((at for at, each in enumerate(fixed) if key_of(each)[-1] == interface.resource), 0)
    noun, *rest = fixed[at:] or ["root"]
    is_about_all = interface.method != "POST" and last == noun
    verbs = {"GET": "list" if is_about_all and noun.endswith("s") else "get", "DELETE": "delete"}
    verb = verbs.get(interface.method, "update")
    if interface.method == "POST":
        verb, rest = " ".join(rest) or ("create" if interface.writes else "query"), []
    return " ".join([verb, noun if is_about_all else singular(noun), *rest])


def _is_changed(interface: Interface, name: str, given_back: Any) -> bool:
    """Whether a recording shows that the service gives this field back in another form than it was sent in."""
    recorded = next((each.arguments for each in interface.samples if each.recording), {})
    return name in recorded and as_text(recorded[name][1]) != as_text(given_back)


def _other_than(old: Any, value: Any, schema: Object) -> Any:
    """An update proves nothing unless it changes the value."""
    if value != old:
        return value
    kind = type_of(merged(schema))
    other = not value if kind == "boolean" else value + 1 if kind in ("integer", "number") else value
    if isinstance(value, str):
        other = value.replace("test", "changed").replace("2099", "2098")
    return other if fits(other, schema) else value


def _in_url(value: Any) -> str:
    text = ",".join(map(as_text, value)) if isinstance(value, list) else as_text(value)
    return text if names_in(text) else quote(text, safe="/,:@")
