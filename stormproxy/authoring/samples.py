"""Gives each interface the calls to it that worked: those of recordings, and the steps of existing scenarios."""

import shlex
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from stormproxy.authoring.catalogue import Catalogue
from stormproxy.authoring.interfaces import Interface, Place, Sample
from stormproxy.authoring.openapi import plain
from stormproxy.dialects.model_input import tool_definitions
from stormproxy.history import Call, History
from stormproxy.hunt.recordings import Recording
from stormproxy.scenarios.variables import names_in
from stormproxy.suites.scenario_files import AnyScenario
from stormproxy.suites.steps import ScenarioStep, StepScenario
from stormproxy.wire.json_values import Object, object_at, parse, text_at

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")


def tools_offered_in(history: History) -> dict[str, Object]:
    """The `description` and the `schema` of each tool that a model was offered, or that an MCP server listed."""
    bodies = [parse(call.sent) for call in history.model_calls]
    for listing in (each for each in history.exchanges if each.rpc == "tools/list"):
        lines = listing.response.content.splitlines()
        bodies += [object_at(parse(line.removeprefix(b"data:")), "result") for line in lines]
    found = {}
    for each in (each for body in bodies for each in tool_definitions(body) if text_at(each, "name")):
        schema = next((object_at(each, key) for key in _SCHEMA_KEYS if key in each), {})
        found[each["name"]] = {
            "description": text_at(each, "description"),
            "schema": schema.get("json", schema),
        }
    return found


def add_recordings(catalogue: Catalogue, recordings: Sequence[Recording]) -> None:
    for recording in recordings:
        history = recording.as_recorded
        for name, tool in tools_offered_in(recording.history).items():
            if interface := catalogue.interfaces.get(f"mcp:{name}"):
                interface.take(tool["schema"])
        for call in (each for each in history.tool_calls if not (each.failed or each.is_disturbed)):
            interface, arguments = _recorded(catalogue, call)
            if interface:
                sample = Sample(arguments, call.status, parse(call.result), recording=(history, call))
                interface.samples.append(sample)


def _recorded(catalogue: Catalogue, call: Call) -> tuple[Interface | None, dict[str, tuple[Place, Any]]]:
    if call.transport != "http" or call.exchange is None:
        return catalogue.interfaces.get(f"mcp:{call.tool}"), _placed("body", call.arguments)
    request = call.exchange.request
    # The agent may have used another copy of the service, so only the path of a `base_url` is compared.
    bases = (urlsplit(each.base_url or "").path.rstrip("/") for each in catalogue.descriptor.services)
    for path in (request.path.removeprefix(base) for base in (*bases, "")):
        if interface := catalogue.endpoint_at(request.method, path):
            return interface, _in_request(
                interface, path, urlsplit(request.url).query, parse(request.content)
            )
    return None, {}


def add_scenarios(catalogue: Catalogue, scenarios: Iterable[AnyScenario]) -> None:
    for scenario in (each for each in scenarios if isinstance(each, StepScenario)):
        for step in filter(_is_meant_to_work, (*scenario.steps, *scenario.cleanup)):
            if interface := catalogue.interface_of(step):
                interface.samples.append(_sample_of(interface, step))
    for interface in catalogue.interfaces.values():
        interface.samples.sort(key=lambda each: not each.recording)


def _is_meant_to_work(step: ScenarioStep) -> bool:
    expect = step.expect
    is_refused = max((expect.status or 0, *expect.status_one_of)) >= 400 or expect.exit_code
    return not (is_refused or expect.error_contains or (expect.body or {}).get("success") is False)


def _sample_of(interface: Interface, step: ScenarioStep) -> Sample:
    path, _, query = (step.endpoint or "").partition("?")
    arguments, words = _in_request(interface, path, query, plain(step.body or step.params)), []
    left = [*shlex.split(step.command.replace("{{ ", "{{").replace(" }}", "}}")), *step.args]
    left = left[len(interface.name.split()) :]
    while left:
        flag, sign, value = left.pop(0).partition("=")
        if not flag.startswith("--"):
            words.append(flag + sign + value)
        else:
            has_value = bool(left) and not (sign or left[0].startswith("--"))
            arguments[flag[2:]] = "body", left.pop(0) if has_value else value or True
    captured = {path.removeprefix("$."): None for path in step.capture.values() if path[2:].isidentifier()}
    expected = {key: value for key, value in (step.expect.body or {}).items() if key.isidentifier()}
    return Sample(
        arguments,
        step.expect.status,
        captured | expected,
        tuple(each for each in words if not names_in(each)),
    )


def _in_request(interface: Interface, path: str, query: str, body: Any) -> dict[str, tuple[Place, Any]]:
    in_path = {name: unquote(value) for name, value in (interface.values_in(path) or {}).items()}
    return (
        _placed("body", object_at(body)) | _placed("query", dict(parse_qsl(query))) | _placed("path", in_path)
    )


def _placed(place: Place, values: Object) -> dict[str, tuple[Place, Any]]:
    return {name: (place, value) for name, value in values.items()}
