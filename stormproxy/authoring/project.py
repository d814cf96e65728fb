"""The material that drafts are made from: a project's suite, descriptor, OpenAPI file, recordings and model."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from pathlib import Path

from stormproxy.authoring.catalogue import Catalogue
from stormproxy.authoring.model_drafts import Author
from stormproxy.authoring.openapi import is_openapi
from stormproxy.authoring.samples import add_recordings, add_scenarios
from stormproxy.authoring.sources import source_of
from stormproxy.authoring.step_drafts import Surroundings
from stormproxy.config.documents import Document, fold
from stormproxy.core.errors import UserError
from stormproxy.engine.options import ProxyOptions
from stormproxy.engine.resources import ScenarioResources
from stormproxy.engine.suite_secrets import secrets_of
from stormproxy.hunt.recordings import Recording, recordings_in
from stormproxy.redaction.redactor import Redactor
from stormproxy.suites.descriptors import Descriptor
from stormproxy.suites.loading import find_suite, has_usual_suite, read_suite
from stormproxy.suites.scenario_files import AnyScenario, Scenarios
from stormproxy.suites.steps import StepScenario
from stormproxy.suites.suite import Suite, SuiteForRecordings

_BASELINES = "sessions/*-baseline*.jsonl"


class Project:
    def __init__(
        self, config: Path | None, descriptor: Path | None = None, openapi: Path | None = None
    ) -> None:
        self.notes: list[str] = []
        if descriptor and descriptor.is_file() and is_openapi(Document(descriptor, list_as="items")):
            descriptor, openapi = None, descriptor
        self.unread_scenarios: UserError | None = None
        found = self._read_suite(config) if config or (has_usual_suite() and not descriptor) else None
        self.has_suite, self.suite = found is not None, found or SuiteForRecordings()
        self._descriptor, self._openapi = descriptor, openapi

    def _read_suite(self, config: Path | None) -> Suite:
        """A suite may have no scenario yet, or list the very file that is about to be drafted."""
        document = Document(find_suite(config))
        try:
            return read_suite(document, SuiteForRecordings)
        except UserError as error:
            document.data = {key: value for key, value in document.data.items() if fold(key) != "scenarios"}
            self.unread_scenarios = error
            self.notes.append(f"The suite's scenarios were not read. {error}")
            return read_suite(document, SuiteForRecordings)

    @cached_property
    def _own(self) -> Scenarios:
        own, usual = Scenarios(), () if self.has_suite else Path().glob("**/evaluation/descriptors/*.yaml")
        if descriptor := self._descriptor or min(usual, default=None):
            own.read_path(descriptor)
        return own

    @property
    def scenarios(self) -> list[AnyScenario]:
        return self.suite.every_scenario or self._own.found

    @cached_property
    def catalogue(self) -> Catalogue:
        services: Descriptor = self._own.descriptor or self.suite.services
        openapi = self._openapi
        if not (openapi or services.interfaces or any(each.openapi_spec for each in services.services)):
            names = (self.suite.folder / f"openapi.{suffix}" for suffix in ("yaml", "yml", "json"))
            if openapi := next(filter(Path.is_file, names), None):
                self.notes.append(f"Read the endpoints from {openapi.name}.")
        if not (openapi or self.has_suite or self._own.descriptor or self._own.found):
            raise UserError(
                "there is no suite and no descriptor here. Name one with -c, --descriptor or --openapi."
            )
        catalogue = Catalogue(services, openapi)
        self.notes += catalogue.notes
        return catalogue

    def recordings(self, named: Sequence[Path]) -> list[Recording]:
        """With none named, those of the latest run. Of a run's folder, only the trials with no fault are read."""
        paths = [
            each
            for path in named
            for each in (sorted(path.glob(_BASELINES)) if path.is_dir() else []) or [path]
        ]
        if paths:
            recordings, notes = recordings_in(paths, self.suite, "drafted")
            self.notes += notes
            return recordings
        for run in sorted(Path("stormproxy-runs").glob("*"), reverse=True):
            if files := sorted(run.glob(_BASELINES)):
                try:
                    recordings = [
                        each for each in recordings_in(files, self.suite)[0] if each.as_recorded.calls
                    ]
                except UserError:
                    continue
                if recordings:
                    self.notes.append(f"Read the recordings of {run}.")
                    return recordings
        return []

    def surroundings(self, recordings: Sequence[Recording]) -> Surroundings:
        add_recordings(self.catalogue, recordings)
        samples = (sample for each in self.catalogue.interfaces.values() for sample in each.samples)
        if recordings and not any(samples):
            self.notes.append("The recordings hold no call to any of the descriptor's interfaces.")
        add_scenarios(self.catalogue, self.scenarios)
        steps = [step for each in self.scenarios if isinstance(each, StepScenario) for step in each.steps]
        statements = [step.sql for step in steps if step.sql]
        return Surroundings(self.catalogue, self.suite.folder, self.suite.variables, statements)

    @cached_property
    def redactor(self) -> Redactor:
        redactor = Redactor(os.environ).under(self.suite.redact.rules)
        own_key = self.suite.model and self.suite.model.api_key
        redactor.learn_environment({"API_KEY": own_key or ""})
        for secret in secrets_of(self.suite):
            redactor.learn(secret, for_good=True)
        return redactor

    def consult(self, work: Callable[[Author], Awaitable[None]]) -> None:
        """Have the suite's model do some work, if there is one."""

        async def with_model() -> None:
            resources = ScenarioResources(self.suite, ProxyOptions())
            assert resources.model is not None
            author = Author(resources.model, source_of(self.suite.agent, self.redactor), self.redactor)
            try:
                await work(author)
            finally:
                await resources.aclose()
            self.notes += author.notes

        if self.suite.model:
            asyncio.run(with_model())
