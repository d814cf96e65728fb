"""Tells the files under `scenarios:` apart by their content."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationInfo

from stormproxy.config.documents import ConfigModel, Document, fold, folder_of, notes_of
from stormproxy.core.errors import UserError
from stormproxy.suites.conversations import ConversationFile, ConversationScenario
from stormproxy.suites.descriptors import Descriptor
from stormproxy.suites.steps import StepScenario

type AnyScenario = ConversationScenario | StepScenario


class _Listed(ConfigModel):
    items: tuple[StepScenario, ...]


@dataclass
class Scenarios:
    found: list[AnyScenario] = field(default_factory=list)
    descriptor: Descriptor | None = None
    notes: list[str] = field(default_factory=list)

    def read_path(self, path: Path) -> None:
        files = list(_files_in(path)) if path.is_dir() else [path]
        if not files:
            raise UserError(f"{path} holds no .yaml file and no scenarios.json. Check the path.")
        for file in files:
            document = Document(file, list_as="items")
            if not self.read(document):
                raise UserError(
                    f"{file}:1: not a scenario. A step scenario has `steps`, arksim's file has `scenarios`, "
                    "and a descriptor has `services`."
                )
        beside = [
            each for folder in path.absolute().parents[:3] for each in folder.glob("descriptors/*.yaml")
        ]
        if self.descriptor is None and len(beside) == 1:
            self.descriptor = Document(beside[0]).read(Descriptor)

    def read(self, document: Document) -> bool:
        """Read the document if it holds scenarios or a descriptor, and return whether it did."""
        keys = set(map(fold, document.data))
        if "steps" in keys:
            self.found += document.read(StepScenario, lenient=True).expanded()
        elif keys == {"items"}:
            self.found += [
                each for listed in document.read(_Listed, lenient=True).items for each in listed.expanded()
            ]
        elif "scenarios" in keys and ("schema_version" in keys or document.path.suffix == ".json"):
            self.found += document.read(ConversationFile, lenient=True).scenarios
        elif "services" in keys:
            self.descriptor = document.read(Descriptor)
            for folder in self.descriptor.scenario_dirs:
                if folder.is_dir():
                    self.read_path(folder)
                else:
                    self.notes.append(document.locate(["scenario_dirs"], f"there is no folder {folder}"))
        else:
            return False
        self.notes += document.notes
        return True


def _files_in(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        is_yaml = path.suffix in (".yaml", ".yml") and ".manifest." not in path.name
        if (
            path.is_file()
            and (is_yaml or path.name.endswith("scenarios.json"))
            and "descriptors" not in path.parent.name
        ):
            yield path


def read_entry(value: Any, info: ValidationInfo) -> Scenarios:
    """One item of a suite's list: a file, a folder, or a scenario written in place."""
    scenarios = Scenarios()
    if isinstance(value, dict) and "steps" in map(fold, value):
        scenarios.found += StepScenario.model_validate(value, context=info.context).expanded()
    elif isinstance(value, dict):
        scenarios.found.append(ConversationScenario.model_validate(value, context=info.context))
    else:
        try:
            scenarios.read_path(folder_of(info) / Path(str(value)).expanduser())
        except UserError as error:
            raise ValueError(str(error)) from None
        notes_of(info).extend(scenarios.notes)
    return scenarios
