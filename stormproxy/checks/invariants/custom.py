"""A check that the user has written."""

import asyncio
import dis
import functools
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationInfo

from stormproxy.checks.base import Observation
from stormproxy.checks.invariants.base import Fact, Invariant, Undecided
from stormproxy.config.documents import folder_of
from stormproxy.core.errors import UserError
from stormproxy.probe.worker import find


def _located(reference: str, info: ValidationInfo) -> str:
    if ":" not in reference.strip(":"):
        raise ValueError("name it as module:function, such as checks:is_polite")
    return str(folder_of(info) / reference)


class PythonFunction(Invariant):
    """A function of yours takes the answer, and if it wishes the trial. It fails by returning False or asserting."""

    function: Annotated[str, AfterValidator(_located)]
    """`module:function`, beside the suite."""

    def prepare(self) -> None:
        _load(self.function)

    def observe(self, trial: Observation) -> Fact:
        function, name = _load(self.function), self.function.rpartition(":")[2]
        details = SimpleNamespace(
            prompt=trial.case.prompt,
            golden=trial.case.golden,
            seconds=trial.answer.seconds,
            faults=[fault.fault for fault in trial.history.faults],
            exchanges=[exchange.as_json() for exchange in trial.history.exchanges],
        )
        try:
            result = function(*(trial.text, details)[: len(inspect.signature(function).parameters)])
            result = asyncio.run(result) if inspect.iscoroutine(result) else result
        except AssertionError as error:
            return Fact(False, f"{name} asserted: {str(error) or 'no message'}")
        except (Exception, SystemExit) as error:
            raise Undecided(f"{name} raised {error!r}") from None
        # A function that only asserts returns None, but so does a regular expression that found nothing.
        holds = bool(result) or (result is None and _asserts(function))
        return Fact(holds, f"{name} returned {result!r:.80}")


def _asserts(function: Callable[..., Any]) -> bool:
    instructions = dis.get_instructions(function) if inspect.isfunction(function) else ()
    return any(
        "AssertionError" in each.argrepr or each.opname == "LOAD_ASSERTION_ERROR" for each in instructions
    )


@functools.cache
def _load(located: str) -> Callable[..., Any]:
    folder, reference = Path(located).parent, Path(located).name
    sys.path.insert(0, str(folder))
    try:
        function: Callable[..., Any] = find(reference)
        inspect.signature(function)
    except (Exception, SystemExit) as error:
        raise UserError(
            f"the check {reference} cannot be loaded from {folder}: {error!r}. Check 'function'."
        ) from None
    return function
