"""Step scenarios that are drafted from an OpenAPI file, and then run against a service that it describes."""

import asyncio
import sqlite3
from pathlib import Path

import certifi
import pytest
import yaml

from stormproxy.authoring.schemas import example_of, fits
from stormproxy.core.errors import UserError
from stormproxy.scenarios.steps import StepScript
from stormproxy.scenarios.transports import Services
from stormproxy.suites.loading import optional_suite
from tests.support.backend import whole
from tests.support.drafts import scenario

pytestmark = pytest.mark.usefixtures("here")
OPENAPI = """
openapi: 3.0.3
servers: [{url: /v2}]
paths:
  /rooms:
    post:
      requestBody: {content: {application/json: {schema: {$ref: "parts.json#/Room"}}}}
      responses: {201: {$ref: "#/components/responses/Room"}}
  /rooms/{roomId}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get: {responses: {200: {$ref: "#/components/responses/Room"}, 404: {}}}
    patch:
      requestBody: {content: {application/json: {schema: {properties: {seats: {type: integer, minimum: 2}}}}}}
      responses: {200: {}}
    delete: {responses: {204: {}}}
  /chat/rooms: {post: {responses: {201: {$ref: "#/components/responses/Room"}}}}
  /keys/{keyId}:
    delete: {parameters: [{name: keyId, in: path, example: k1}], responses: {204: {}}}
components:
  parameters: {Id: {name: roomId, in: path, required: true, schema: {type: integer}}}
  responses: {Room: {content: {application/json: {schema: {$ref: "parts.json#/Room"}}}}}
"""
PARTS = """{"Room": {"allOf": [{"$ref": "#/Stored"}], "required": ["id", "code", "seats"], "properties": {
  "code": {"type": "string", "pattern": "^[A-Z]{2}\\\\d{3}$"}, "seats": {"type": "integer", "minimum": 2},
  "next": {"$ref": "#/Room"}}}, "Stored": {"properties": {"id": {"type": "integer", "readOnly": true}}}}"""


class Rooms:
    """With `is_forgetful` it says that it changed or removed a room, and does not."""

    def __init__(self):
        self.is_forgetful = False
        self.database = sqlite3.connect("rooms.db", check_same_thread=False, isolation_level=None)
        self.database.execute("PRAGMA synchronous = OFF")
        self.database.execute("CREATE TABLE meeting_rooms (id INTEGER PRIMARY KEY, code UNIQUE, seats)")
        self.database.row_factory = sqlite3.Row

    def answer(self, seen):
        sql, body, number = self.database.execute, seen.json if seen.body else {}, seen.target.split("/")[-1]
        if (seen.method, seen.target) == ("POST", "/v2/rooms"):
            if set(body) != {"code", "seats"} or body["seats"] < 2 or not body["code"][2:].isdecimal():
                return whole({}, 422)
            (row,) = sql("INSERT INTO meeting_rooms VALUES (NULL, :code, :seats) RETURNING *", body)
            return whole(dict(row), 201)
        if not (row := sql("SELECT * FROM meeting_rooms WHERE id = ?", [number]).fetchone()):
            return whole({}, 404)
        if seen.method == "PATCH" and not self.is_forgetful:
            sql("UPDATE meeting_rooms SET seats = ? WHERE id = ?", [body["seats"], number])
        if seen.method == "DELETE" and not self.is_forgetful:
            sql("DELETE FROM meeting_rooms WHERE id = ?", [number])
        return whole(b"", 204) if seen.method == "DELETE" else whole(dict(row))


@pytest.fixture
def rooms(backend):
    Path("api.yaml").write_text(OPENAPI)
    Path("parts.json").write_text(PARTS)
    descriptor = {
        "services": [{"name": "api", "type": "http", "base_url": backend.http, "openapi_spec": "api.yaml"}],
        "state_verifiers": [{"name": "main", "type": "sqlite", "dsn": "rooms.db"}],
    }
    Path("stormproxy.yaml").write_text(yaml.safe_dump({"descriptor": descriptor}))
    backend.answer = (service := Rooms()).answer
    yield service
    service.database.close()


def draft(endpoint, *arguments, kind="success"):
    options = ("--yes", "--append", "-o", "stormproxy.yaml", "--category", "rooms", "--type", kind)
    return scenario("new", *options, "--endpoint", endpoint, *arguments)


def played():
    suite = optional_suite(None)
    script = StepScript(suite.every_scenario[-1], Services(suite.services, Path(), certifi.where()), {})
    result = asyncio.run(script.play(None, None))
    assert not result.warnings
    return [(each["transport"], each["status"]) for each in result.details["steps"]]


@pytest.mark.parametrize(
    ("endpoint", "kind", "transports"),
    [
        ("POST /v2/rooms", "success", "http http db"),
        ("GET /v2/rooms/{roomId}", "success", "http http db"),
        ("PATCH /v2/rooms/{roomId}", "success", "http http http db"),
        ("DELETE /v2/rooms/{roomId}", "success", "http http http db"),
        ("POST /v2/rooms", "failure", "db http db"),
        ("PATCH /v2/rooms/{roomId}", "failure", "db http db"),
    ],
)
def test_a_draft_runs_as_written_and_leaves_nothing(rooms, endpoint, kind, transports):
    assert "Note" not in draft(endpoint, "--interfaces", "http,db", kind=kind)
    assert played() == [(each, "passed") for each in transports.split()]
    assert not rooms.database.execute("SELECT * FROM meeting_rooms").fetchall()


@pytest.mark.parametrize("method", ["PATCH", "DELETE"])
@pytest.mark.parametrize("transport", ["http", "db"])
def test_a_draft_catches_a_write_that_did_not_happen(rooms, method, transport):
    rooms.is_forgetful = True
    draft(f"{method} /v2/rooms/{{roomId}}", "--interfaces", transport)
    assert played() == [("http", "passed"), ("http", "passed"), (transport, "failed")]


def test_a_clean_up_removes_nothing_from_another_collection_of_the_same_name(rooms):
    shown = draft("POST /v2/chat/rooms")
    assert "DELETE" not in shown and "No interface undoes POST /v2/chat/rooms" in shown


def test_a_swagger_file_needs_no_suite():
    Path("old.yaml").write_text("""
        swagger: "2.0"
        paths:
          /notes:
            post:
              parameters:
                - {in: query, name: zip, type: string, required: true, default: 02134}
                - {in: body, name: note, schema: {$ref: "#/definitions/Note"}}
              responses: {200: {schema: {$ref: "#/definitions/Note"}}}
        definitions: {Note: {required: [size, due], properties: {size: {type: integer}, due: {type: moment}}}}
    """)
    shown = scenario("new", "--yes", "--openapi", "old.yaml", "-o", "new.yaml")
    (step,) = yaml.safe_load(Path("new.yaml").read_text())["steps"]
    assert (step["endpoint"], step["body"]) == ("/notes?zip=02134", {"size": 1, "due": "{{ due }}"})
    assert "Steps need the service's address" in shown


def test_what_cannot_be_done_is_said(rooms):
    shown = draft("DELETE /v2/keys/{keyId}", "--interfaces", "http,cli")
    assert (
        "endpoint: /v2/keys/{{ key_id }}" in shown and "Set `key_id` under the suite's `variables`" in shown
    )
    assert "nothing verifies it" in shown and "no cli step" in shown
    for transport, problem in (("db", "no table"), ("agent", "needs a prompt"), ("htp", "'http'")):
        with pytest.raises(UserError, match=problem):
            draft("DELETE /v2/keys/{keyId}", "--interfaces", transport)
    Path("api.yaml").write_text(OPENAPI.replace("parameters/Id", "parameters/Gone"))
    with pytest.raises(UserError, match=r"api\.yaml: the \$ref '#/components/parameters/Gone' leads nowhere"):
        draft("POST /v2/rooms")


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        {"type": "integer", "minimum": 101, "multipleOf": 25},
        {"type": "integer", "maximum": -3},
        {"type": "string", "minLength": 30},
        {"type": "string", "maxLength": 2},
        {"type": "string", "pattern": r"^(usr|org)_[0-9a-f]{8}\.v\d+$"},
        {"anyOf": [{"type": "null"}, {"type": "array", "minItems": 2, "items": {"enum": ["a"]}}]},
    ],
)
def test_a_made_up_value_fits_its_schema(schema):
    assert (value := example_of(schema, "field")) is not None and fits(value, schema)
