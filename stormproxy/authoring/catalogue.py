"""Every interface of a project: those of its descriptor and of its OpenAPI files, sorted into resources."""

import re
import shlex
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path

from stormproxy.authoring.interfaces import PARAMETER, Action, Interface
from stormproxy.authoring.openapi import OpenApi
from stormproxy.core.errors import UserError
from stormproxy.history.verbs import groups_of, stems
from stormproxy.history.words import READING_VERBS, stem, words_in
from stormproxy.suites.descriptors import Descriptor, Service
from stormproxy.suites.steps import ScenarioStep
from stormproxy.wire.json_values import object_at

_NO_RESOURCE = re.compile(r"api|rest|v\d[\w.]*")
_READS = READING_VERBS | {"status", "recall", "discover", "health"}
_CREATES = stems("acquire remember enqueue new start request")
_REMOVES = stems("deregister unregister unlock forget dequeue destroy rm")


class Catalogue:
    def __init__(self, descriptor: Descriptor, openapi: Path | None = None) -> None:
        self.descriptor = descriptor
        self.notes: list[str] = []
        self.interfaces: dict[str, Interface] = {}
        served = [each for each in descriptor.services if each.type == "http"]
        if openapi:
            self._add_named_file(OpenApi(openapi), served)
        for service in descriptor.services:
            self._add(_declared(service))
            if service.openapi_spec and not (openapi and len(served) == 1):
                self._add_own_file(service, service.openapi_spec)
        self.sort_into_resources()

    def interface_of(self, step: ScenarioStep) -> Interface | None:
        if step.transport == "cli":
            words = f"cli:{' '.join([*shlex.split(step.command), *step.args])} "
            fit = (each for name, each in self.interfaces.items() if words.startswith(f"{name} "))
            return max(fit, key=lambda each: len(each.name), default=None)
        if step.transport == "http":
            return self.endpoint_at(step.method, "/" + (step.endpoint or "").partition("?")[0].lstrip("/"))
        return self.interfaces.get(f"mcp:{step.tool}") if step.transport == "mcp" else None

    def endpoint_at(self, method: str, path: str) -> Interface | None:
        """The most specific one. For example, /locks/active wins over /locks/{id}."""
        own = (each for each in self.interfaces.values() if each.method == method.upper())
        fit = (each for each in own if each.values_in(path) is not None)
        return max(fit, key=lambda each: len(PARAMETER.sub("", each.path)), default=None)

    def of_resource(self, resource: str, action: str) -> list[Interface]:
        return [
            each for each in self.interfaces.values() if (each.resource, each.action) == (resource, action)
        ]

    def near(self, interface: Interface, action: str) -> list[Interface]:
        """Those of its resource, the nearest path first."""
        found = sorted(
            self.of_resource(interface.resource, action),
            key=lambda each: (-_shared_parts(each, interface), len(each.name)),
        )
        if not (interface.path and interface.action == "create"):
            return found
        # Two collections may have one noun and ids that are alike, so an endpoint goes with the nearer of them.
        makers = self.of_resource(interface.resource, "create")

        def is_its_own(other: Interface) -> bool:
            nearest = max(_shared_parts(other, each) for each in makers)
            return other.service == interface.service and _shared_parts(other, interface) == nearest

        return [each for each in found if not each.path or is_its_own(each)]

    def sort_into_resources(self) -> None:
        names = {PARAMETER.sub("{}", name).rstrip("/") for name in self.interfaces}
        parents = {name.partition(" ")[2].removesuffix("/{}") for name in names if name.endswith("/{}")}
        collections = {path for path in parents if f"POST {path}" in names}
        endpoints = [each for each in self.interfaces.values() if each.transport == "http"]
        for each in endpoints:
            each.resource, rest = _resource_of_path(PARAMETER.sub("{}", each.path), collections)
            each.action = _action(each, rest)
        known = {each.resource for each in endpoints}
        for each in (each for each in self.interfaces.values() if each.transport != "http"):
            words = words_in(each.name[4:])
            tags = [word for tag in each.tags for word in words_in(tag)[-1:] if word not in ("read", "write")]
            # A tool's name ends in its noun, and a command starts with it.
            nouns = words[::-1] if each.transport == "mcp" else words
            options = list(map(stem, (*nouns, *tags)))
            each.resource = next((one for one in options if one in known), stem(next(iter(tags + nouns), "")))
            each.action = _action(each, [word for word in words if stem(word) != each.resource] or words)

    def _add(self, interfaces: Iterable[Interface]) -> None:
        shapes = {PARAMETER.sub("{}", name): each for name, each in self.interfaces.items()}
        for new in interfaces:
            old = shapes.get(PARAMETER.sub("{}", new.name))
            if old is None:
                self.interfaces[new.name] = new
                continue
            kept, other = (new, old) if new.is_described and not old.is_described else (old, new)
            kept.tags, kept.description = kept.tags + other.tags, kept.description or other.description
            del self.interfaces[old.name]
            self.interfaces[kept.name] = kept

    def _add_named_file(self, file: OpenApi, served: list[Service]) -> None:
        own = (
            each for each in served if each.base_url and file.base_url.startswith(each.base_url.rstrip("/"))
        )
        service = next(own, next(iter(served), None))
        self._add(file.interfaces(service.name if service else "api", (service and service.base_url) or ""))
        self.notes += file.notes
        if service is None:
            url = file.base_url if "://" in file.base_url else f"http://127.0.0.1:PORT{file.base_url}"
            self.notes.append(
                "Steps need the service's address. Add this to the suite: descriptor: {services: "
                f'[{{name: api, type: http, base_url: "{url}", openapi_spec: {file.path}}}]}}'
            )

    def _add_own_file(self, service: Service, path: Path) -> None:
        try:
            file = OpenApi(path)
        except UserError:
            if path.exists():
                raise
            self.notes.append(
                f"The `openapi_spec` of '{service.name}' is not a file here, so it was not read. Save it as one."
            )
        else:
            self._add(file.interfaces(service.name, service.base_url or ""))
            self.notes += file.notes


def _shared_parts(one: Interface, other: Interface) -> int:
    """How many parts their paths have in common at the start."""
    parts = (PARAMETER.sub("{}", each.path).split("/") for each in (one, other))
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(*parts, strict=False)))


def _declared(service: Service) -> Iterator[Interface]:
    for name, each in Descriptor(services=(service,)).interfaces.items():
        interface = Interface(name, service.name, each.description, each.tags)
        for key in ("request_schema", "input_schema", "args_schema"):
            interface.take(getattr(each, key, None))
        interface.reply_schema = object_at(getattr(each, "response_schema", None))
        yield interface


def _resource_of_path(path: str, collections: set[str]) -> tuple[str, list[str]]:
    """The last collection in a path or else its first word, and the words that follow it."""
    parts = path.rstrip("/").split("/")
    fixed = [at for at, part in enumerate(parts) if words_in(part) and not _NO_RESOURCE.fullmatch(part)]
    plural = [
        at for at in fixed if re.search(r"[^su]s$", parts[at]) or "/".join(parts[: at + 1]) in collections
    ]
    if not fixed:
        return "", []
    at = plural[-1] if plural else fixed[0]
    rest = [word for part in parts[at + 1 :] for word in (["{}"] if part == "{}" else words_in(part))]
    *before, noun = words_in(parts[at])
    return stem(noun), [word for word in before if word in _READS or groups_of(stem(word))] + rest


def _action(interface: Interface, words: list[str]) -> Action:
    verbs = set(map(stem, words))
    groups = {group for verb in verbs for group in groups_of(verb)}
    is_named_a_read = interface.method in ("POST", "") and not _READS.isdisjoint(words)
    if interface.method == "GET" or (
        "write" not in interface.tags and ("read" in interface.tags or is_named_a_read)
    ):
        return "read"
    if interface.method in ("PUT", "PATCH"):
        return "change"
    if interface.method == "DELETE" or verbs & _REMOVES or groups & {"remove", "undo"}:
        return "remove"
    return (
        "create" if "{}" not in words and (not words or verbs & _CREATES or "create" in groups) else "change"
    )
