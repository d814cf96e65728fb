"""Finds and reads a suite."""

from collections.abc import Iterator
from pathlib import Path

from stormproxy.config.documents import Document, fold
from stormproxy.core.errors import UserError
from stormproxy.suites.suite import Suite, SuiteForRecordings

_USUAL_NAMES = ("stormproxy.yaml", "stormproxy.yml", "flakestorm.yaml", "flakestorm.yml")


def find_suite(named: Path | None) -> Path:
    candidates = [Path(name) for name in _USUAL_NAMES]
    if named is not None:
        if not named.is_dir():
            return named
        candidates = [named / candidate for candidate in candidates]
    for path in candidates:
        if path.exists():
            return path
    raise UserError(
        f"there is no {candidates[0]}. Write one with `stormproxy init`, or name a suite with -c."
    )


def has_usual_suite() -> bool:
    return any(Path(name).exists() for name in _USUAL_NAMES)


def optional_suite(named: Path | None, *, needs_work: bool = True) -> Suite | None:
    """Without `needs_work`, a suite may have no agent and no prompts, and only say what its tools are."""
    if named is None and not has_usual_suite():
        return None
    return read_suite(Document(find_suite(named)), Suite if needs_work else SuiteForRecordings)


def read_suite(document: Document, model: type[Suite] = Suite) -> Suite:
    """Read a suite. Warnings about parts that will have no effect are added to the document's `notes`."""
    is_flakestorm = _is_flakestorm(document)
    suite = document.read(model, lenient=is_flakestorm, **{"output": {}} if is_flakestorm else {})
    document.notes += _unused_parts(document, suite)
    return suite


def _is_flakestorm(document: Document) -> bool:
    name, keys = document.path.name.lower(), set(map(fold, document.data))
    return "format" not in keys and ("flakestorm" in name or ("version" in keys and "stormproxy" not in name))


def _unused_parts(document: Document, suite: Suite) -> Iterator[str]:
    if suite.replays.sources:
        yield document.locate(
            ("replays", "sources"), "LangSmith import is not supported, so these are not replayed"
        )
    for number, incident in enumerate(suite.replays.sessions):
        if suite.contract_for(incident) is None and incident.contract != "default":
            problem = f"there is no contract '{incident.contract}', so the suite's invariants are checked"
            yield document.locate(("replays", "sessions", number), problem)
    if suite.mutations.custom_templates and not suite.mutations.uses_named_templates:
        yield document.locate(
            ("mutations", "custom_templates"), "these are not used until `types` lists custom"
        )
    if suite.mutations.needs_a_model and suite.model is None:
        yield document.locate(
            ("mutations",), "templates that instruct a model are left out, since there is no `model`"
        )
    if any(check.probes for check in suite.invariants):
        yield document.locate(("invariants",), "`probes` have no effect outside a contract")
