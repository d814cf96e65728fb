"""The format of a game day's plan."""

from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from stormproxy.config.documents import ConfigModel, Document, OneOrMany, fold, notes_of, problem_at
from stormproxy.config.durations import Duration
from stormproxy.config.scalars import unwrap
from stormproxy.config.shares import Share
from stormproxy.core.errors import UserError
from stormproxy.rules.loading import distinct
from stormproxy.rules.profile import Profile
from stormproxy.rules.scope import Scope
from stormproxy.rules.timetable import HUNG_AFTER, LONGEST_STAGE, LONGEST_WINDOW, TimedStage, Timetable
from stormproxy.suites.references import ProfileReference

_VERSION = 1


def _url(text: str) -> str:
    # The message does not quote the text, because a URL may hold a password.
    try:
        parts = urlsplit(text.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return text.strip()
    except ValueError:
        pass
    raise ValueError("is not a URL; write it in full, as in http://HOST:PORT/PATH")


_Url = Annotated[str, AfterValidator(_url)]


class Stage(ConfigModel):
    for_: Annotated[Duration, Field(gt=0, le=LONGEST_STAGE)] = Field(alias="for")
    """How long it lasts."""
    profile: Annotated[tuple[ProfileReference, ...], OneOrMany] = ()
    """A built-in profile's name, a file, a profile written in place, or a list of those. With none, nothing fails."""
    name: str | None = None
    """What the report calls it."""

    @field_validator("profile", mode="before")
    @classmethod
    def _named(cls, given: Any) -> Any:
        """A profile that is written in place needs no name."""
        return [
            {"name": "profile" if at == 1 else f"profile{at}"} | each if isinstance(each, dict) else each
            for at, each in enumerate(given if isinstance(given, list | tuple) else [given], 1)
        ]

    @field_validator("profile")
    @classmethod
    def _has_faults(cls, profiles: tuple[Profile, ...], info: ValidationInfo) -> tuple[Profile, ...]:
        for each in profiles:
            if not each.rules:
                raise ValueError(
                    f"'{each.name}' has only poison, which a proxy cannot put into a prompt; give it rules"
                )
            if each.poison:
                notes_of(info).append(f"the poison of profile '{each.name}' has no effect in a game day.")
        try:
            return distinct(profiles)
        except UserError as error:
            raise ValueError(str(error)) from None


class AbortConditions(ConfigModel):
    """Every fault stops as soon as one of these is met."""

    failure_rate: Share | None = None
    """More than this share of the calls fail, on all the proxies together and whether in scope or not."""
    over: Annotated[Duration, Field(ge=1, le=LONGEST_WINDOW)] = 30.0
    """How far back `failure_rate` looks."""
    hung_after: Annotated[Duration, Field(gt=0)] = HUNG_AFTER
    """A call whose backend has been silent for this long counts as failed."""
    probe: _Url | None = None
    """This URL does not answer a GET with a 2xx status."""
    promql: Annotated[str, Field(min_length=1)] | None = None
    """This query gives any series, as an alerting rule's would, or cannot be answered."""
    prometheus: _Url | None = None
    """The server that answers `promql`."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        for key in ("over", "hung_after"):
            if key in self.model_fields_set and self.failure_rate is None:
                raise problem_at(key, "means nothing without 'failure_rate'; add that")
        if self.failure_rate == 1:
            raise problem_at(
                "failure_rate", "more than 100% can never fail; write a lower one, such as 1% or 20%"
            )
        if self.promql and not self.prometheus:
            raise problem_at("promql", "needs a server; add 'prometheus: http://HOST:9090'")
        if self.prometheus and not self.promql:
            raise problem_at("prometheus", "needs a query; add 'promql'")
        if self.failure_rate is None and not (self.probe or self.promql):
            raise ValueError("has no condition; give it failure_rate, probe or promql")
        return self


class GamePlan(ConfigModel):
    """Stages of faults on a timetable, with whom they may reach and when to stop."""

    version: int = _VERSION
    """The version of this format."""
    name: Annotated[str, Field(min_length=1)]
    """By default the file's name."""
    description: str = ""
    scope: Scope | None = None
    """Limits every stage to some of the users."""
    stages: Annotated[tuple[Stage, ...], Field(min_length=1)]
    abort_if: Annotated[tuple[AbortConditions, ...], OneOrMany] = ()

    @field_validator("version")
    @classmethod
    def _is_readable(cls, version: int) -> int:
        if version > _VERSION:
            raise ValueError(f"this stormproxy reads plans up to version {_VERSION}; upgrade it")
        return version

    def timetable(self, seed: int) -> Timetable:
        scope = self.scope
        if scope and "seed" not in scope.model_fields_set:
            scope = scope.model_copy(update={"seed": seed})
        # A scope that all the profiles share also marks the calls of the other stages, for the report to compare.
        own = [profile.scope for stage in self.stages for profile in stage.profile]
        if scope is None and own and all(each == own[0] for each in own):
            scope = own[0]
        rates = [each for each in self.abort_if if each.failure_rate is not None]
        return Timetable(
            seed=seed,
            scope=scope,
            stages=tuple(TimedStage(seconds=each.for_, profiles=each.profile) for each in self.stages),
            windows=tuple(each.over for each in rates),
            hung_after=min((each.hung_after for each in rates), default=HUNG_AFTER),
        )


def read_plan(document: Document) -> GamePlan:
    # An empty key counts as absent, which here would quietly take a safeguard away.
    for key, value in document.data.items():
        if fold(key) in ("scope", "abort_if") and unwrap(value) in (None, []):
            raise UserError(document.locate([str(key)], "is empty; indent its keys under it, or remove it"))
    plan = document.read(GamePlan, name=document.path.stem)
    if not plan.abort_if:
        document.notes.append(
            f"{document.path} has no abort_if, so only the timetable or you can stop its faults."
        )
    return plan
