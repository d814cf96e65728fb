"""JSON Schemas for editors, generated from the models."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from stormproxy.config.documents import ConfigModel
from stormproxy.faults import FAULTS
from stormproxy.reports.meanings import meanings_of
from stormproxy.rules.profile import Profile
from stormproxy.suites.plans import GamePlan
from stormproxy.suites.suite import Suite

MODELS: dict[str, type[ConfigModel]] = {"profile": Profile, "suite": Suite, "plan": GamePlan}


class _AsWritten(GenerateJsonSchema):
    """Describes what people type, and not what it is parsed into."""

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return super().str_schema(schema) | {"type": ["string", "number", "boolean"]}

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        described, model = super().model_schema(schema), schema["cls"]
        for name, meaning in meanings_of(model).items():
            if meaning:
                described["properties"][model.model_fields[name].alias or name]["description"] = meaning
        return described

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema_of(kind: str) -> JsonSchemaValue:
    model, faults = MODELS[kind], FAULTS.usable()[0]
    references, schema = models_json_schema(
        [(each, "validation") for each in (model, *faults)], schema_generator=_AsWritten
    )
    definitions = schema["$defs"]
    definitions["Rule"]["properties"]["with"] = {"type": "object", "description": "The fault's parameters."}
    definitions.pop("Fault", None)
    definitions["Rule"]["allOf"] = [
        {
            "if": {"properties": {"fault": {"const": fault.name}}},
            "then": {"properties": {"with": references[fault, "validation"]}},
        }
        for fault in faults
    ]
    root = definitions.pop(model.__name__)
    if model in (Profile, GamePlan):
        root["required"].remove("name")
    if model is GamePlan:
        del definitions["Profile"]["required"]
    return {"$schema": _AsWritten.schema_dialect, **root, "title": f"stormproxy {kind}", "$defs": definitions}
