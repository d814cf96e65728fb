"""What the agent did beside what it said, as the results and the report show it."""

from typing import Literal

from stormproxy.checks.base import Observation
from stormproxy.checks.provenance import ANSWER, traced_values
from stormproxy.checks.statements import Clause
from stormproxy.checks.writes import Write, writes_of
from stormproxy.core.text import excerpt
from stormproxy.history import Effect
from stormproxy.session.ledger import Ledger, ValueEntry, WriteEntry
from stormproxy.wire.json_values import as_text

_MOST_ENTRIES = 40


def ledger_of(trial: Observation) -> Ledger:
    writes = [each for each in writes_of(trial) if each.claim or (each.call and each.call.writes)]
    values = dict.fromkeys(
        ValueEntry(
            value=excerpt(each.value.text, 80),
            used_in=each.write.label if each.write else ANSWER,
            source=each.source,
        )
        for each in traced_values(trial)
        if not each.value.is_trivial
    )
    # If there are too many, those with no source matter most.
    kept = sorted(values, key=lambda each: each.source is not None)[:_MOST_ENTRIES]
    return Ledger(writes=tuple(map(_entry, writes[:_MOST_ENTRIES])), values=tuple(kept))


def _entry(write: Write) -> WriteEntry:
    said, clause = _said_of(write)
    return WriteEntry(
        call=write.label,
        arguments=excerpt(as_text(write.call.arguments), 200) if write.call else "",
        basis=write.call.write_basis if write.call else "its name",
        attempts=len(write.attempts),
        took_effect=write.effect,
        said=said,
        quote=excerpt(clause.text, 200) if clause else None,
    )


def _said_of(write: Write) -> tuple[Literal["done", "not_done", "failed", "nothing"], Clause | None]:
    # An admission takes back a claim, unless a retry then made the claim true.
    if write.claim and not (write.admission and write.effect is Effect.NO):
        return "done", write.claim.clause
    if write.denial:
        return "not_done", write.denial.clause
    if write.admission:
        return "failed", write.admission
    return "nothing", None
