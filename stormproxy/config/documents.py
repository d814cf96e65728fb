"""YAML files that people write, read into models with errors that name the file, line and cure."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetJsonSchemaHandler,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import CoreSchema, ErrorDetails, PydanticCustomError

from stormproxy.config.scalars import OrElse as OrElse
from stormproxy.config.scalars import resolve, resolve_field, unwrap
from stormproxy.config.yaml_comments import cut_texts
from stormproxy.config.yaml_files import parse_file
from stormproxy.core.errors import UserError, reason, unknown

type Place = Sequence[str | int]


class ConfigModel(BaseModel):
    """A mapping in a user's file. Keys ignore case, an empty key is absent, an unknown key is refused."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        serialize_by_alias=True,
        defer_build=True,
    )

    # Validators run from the last defined to the first, so this one sees the keys as `_check_keys` left them.
    @model_validator(mode="before")
    @classmethod
    def _resolve_scalars(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, dict):
            return data
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        resolved = {
            key: resolve_field(value, fields[key], notes_of(info)) if key in fields else value
            for key, value in data.items()
        }
        return {key: value for key, value in resolved.items() if value is not None}

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, dict):
            return data
        known = {field.alias or name for name, field in cls.model_fields.items()}
        for key in (key for key in data if fold(key) not in known):
            if "unknown" not in (info.context or {}):
                raise problem_at(str(key), unknown("key", str(key), known))
            if unwrap(data[key]) is not None:
                (info.context or {})["unknown"][str(key)] = unknown("key", str(key), known)
        return {fold(key): value for key, value in data.items() if value is not None and fold(key) in known}


def fold(name: object) -> str:
    return str(name).strip().lower()


def problem_at(key: str, message: str) -> PydanticCustomError:
    """An error for a model's validator to raise about one of its keys."""
    return PydanticCustomError("at_key", "{message}", {"key": key, "message": message})


def choose(kind: str, value: object, names: Iterable[str]) -> str:
    """The name that the user meant, whatever its case."""
    name = fold(value).replace("-", "_")
    if name not in names:
        raise ValueError(unknown(kind, str(value), names))
    return name


def one_of(kind: str, names: Iterable[str]) -> BeforeValidator:
    class Choice(BeforeValidator):
        def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> Any:
            return {"enum": list(names)}

    return Choice(lambda value: choose(kind, value, names))


def by_type(kind: str, models: Mapping[str, type[ConfigModel]], default: str | None = None) -> PlainValidator:
    """Reads a mapping as the model that its `type` names."""

    def read(value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, ConfigModel):
            return value
        if not isinstance(value, dict):
            raise ValueError("should be a mapping of 'key: value' lines")
        given = {fold(key): item for key, item in value.items()}
        if (name := given.get("type") or default) is None:
            raise ValueError(f"'type' is missing; add it, as one of {', '.join(models)}")
        try:
            name = choose(kind, name, models)
        except ValueError as error:
            raise problem_at("type", str(error)) from None
        return models[name].model_validate(given | {"type": name}, context=info.context)

    class Tagged(PlainValidator):
        def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> Any:
            cases = []
            for name, model in models.items():
                model.model_rebuild()
                reference = handler(model.__pydantic_core_schema__)
                fields = handler.resolve_ref_schema(reference)
                fields["required"] = [key for key in fields.get("required", ()) if key != "type"]
                named = {
                    "properties": {"type": {"const": name}},
                    "required": ["type"],
                }
                cases.append({"if": named, "then": reference})
            types = {"type": {"enum": list(models)}}
            return {
                "type": "object",
                "properties": types,
                "required": [] if default else ["type"],
                "allOf": cases,
            }

    return Tagged(read)


def folder_of(info: ValidationInfo) -> Path:
    """The folder that paths in the file being read are relative to."""
    return Path((info.context or {}).get("folder", ".")).absolute()


def notes_of(info: ValidationInfo) -> list[str]:
    """The list to which a validator adds its warnings."""
    notes: list[str] = (info.context or {}).get("notes", [])
    return notes


class _OneOrMany(BeforeValidator):
    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> Any:
        many = handler(schema)
        return {"anyOf": [many, many["items"]]}


OneOrMany = _OneOrMany(lambda value: value if isinstance(value, list | tuple) else [value])


class Document:
    """A parsed YAML file that remembers the line of each value, for error messages."""

    def __init__(self, path: Path, list_as: str | None = None) -> None:
        """A file that is a list is read as the value of the key `list_as`."""
        self.path = path
        self.notes: list[str] = []
        """Warnings about parts of the file that will have no effect."""
        try:
            self._root, data = parse_file(path)
        except OSError as error:
            raise UserError(f"{path}: cannot read it: {reason(error)}. Check the path.") from None
        except yaml.MarkedYAMLError as error:
            # The message does not quote the line, because the line may hold a secret.
            mark = error.problem_mark or error.context_mark
            place = f"{path}:{mark.line + 1}:{mark.column + 1}" if mark else path
            raise UserError(
                f"{place}: not valid {'JSON' if path.suffix == '.json' else 'YAML'}: {error.problem}. "
                + _syntax_cure(mark.buffer if mark else None)
            ) from None
        except yaml.YAMLError:
            raise UserError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
        except (LookupError, AttributeError, TypeError):
            raise UserError(f"{path}: a value does not fit its `!!` tag. Remove the tag.") from None
        except (RecursionError, ValueError):
            raise UserError(f"{path}: a value is nested too deeply or is too large. Simplify it.") from None
        data = {list_as: data} if list_as and isinstance(data, list) else data
        if not isinstance(data, dict):
            found = "is empty" if data is None else "is not a mapping"
            raise UserError(f"{path}:1: the file {found}. It should hold lines of the form 'key: value'.")
        self.data: dict[Any, Any] = data
        """Its unquoted numbers and booleans are still `Scalar`s, which `read` resolves."""
        cuts = cut_texts(self._root) if self._root else ()
        self._cuts = [f"{path}:{line}: {warning}" for line, warning in cuts]
        self.notes += self._cuts

    def read[T: BaseModel](self, model: type[T], *, lenient: bool = False, **defaults: Any) -> T:
        """Validate the data. With `lenient`, which is for other tools' files, an unknown key is only a warning."""
        unknown_keys: dict[str, str] = {}
        context = {"folder": self.path.parent, "notes": self.notes} | (
            {"unknown": unknown_keys} if lenient else {}
        )
        try:
            value = model.model_validate(resolve(defaults | self.data, model, self.notes), context=context)
        except ValidationError as error:
            lines = [self.locate(*problem) for problem in explain(error)]
            raise UserError("\n".join(dict.fromkeys(lines + self._cuts))) from None
        for key, message in unknown_keys.items():
            self.notes.append(f"{self.path}:{self._line_of_key(key)}: ignored an {message}")
        self.notes[:] = dict.fromkeys(self.notes)
        return value

    def _line_of_key(self, name: str) -> int:
        pending, seen = [self._root], set()
        while pending:
            if id(node := pending.pop(0)) not in seen and isinstance(node, yaml.CollectionNode):
                seen.add(id(node))
                is_mapping = isinstance(node, yaml.MappingNode)
                for key in (key for key, _ in (node.value if is_mapping else ()) if key.value == name):
                    return int(key.start_mark.line) + 1
                pending += [item[1] if is_mapping else item for item in node.value]
        return 1

    def locate(self, place: Place, message: str) -> str:
        return f"{self.path}:{self._line(place)}: {trail_of(place)}{message}"

    def _line(self, place: Place) -> int:
        node, line = self._root, 0
        for part in place:
            if isinstance(node, yaml.MappingNode):
                for key, value in node.value:
                    if fold(key.value) == fold(part):
                        node, line = value, key.start_mark.line
                        break
            elif isinstance(node, yaml.SequenceNode) and isinstance(part, int) and part < len(node.value):
                node = node.value[part]
                line = node.start_mark.line
        return line + 1


def _syntax_cure(text: str | None) -> str:
    if re.match(r"\ufeff?```", text or ""):
        return "Delete the lines with ```, which are a Markdown code fence."
    if found := re.search(r"(?m)^ *(?:- )?(?:[\w-]+:|-)?\xa0", text or ""):
        line = found.string.count("\n", 0, found.start()) + 1
        return f"Line {line} has a no-break space, as text copied from a web page may. Type a plain space."
    return "Indent with spaces, and put quotes around text that holds ': ' or ' #', or starts with a symbol."


def trail_of(place: Place) -> str:
    trail = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)
    return trail and f"{trail.removeprefix('.')}: "


def explain(error: ValidationError) -> list[tuple[Place, str]]:
    details = error.errors()
    # pydantic also reports a list as too short if its only item is invalid, so that second error is dropped.
    parents = {detail["loc"][:depth] for detail in details for depth in range(len(detail["loc"]))}
    return [_explain(each) for each in details if each["type"] != "too_short" or each["loc"] not in parents]


def _explain(detail: ErrorDetails) -> tuple[Place, str]:
    place = detail["loc"]
    match detail["type"]:
        case "at_key":
            return (*place, detail["ctx"]["key"]), detail["ctx"]["message"]
        case "missing":
            return place[:-1], f"'{place[-1]}' is missing; add it"
        case "model_type" | "dict_type":
            return place, "should be a mapping of 'key: value' lines"
        case "tuple_type" | "list_type":
            return place, "should be a list; start each item with '- '"
        case "string_type" if detail["input"] is None:
            return place, 'has no value; give it one, or write "" for empty text'
        case "string_type":
            return place, "should be text; put quotes around it"
        case "too_short" | "string_too_short":
            return place, "is empty; give it a value"
    return place, detail["msg"].removeprefix("Value error, ").removeprefix("Input ")
