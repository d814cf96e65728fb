"""What the page's script needs in order to draw each trial when it is opened."""

from pathlib import Path
from typing import Any

from stormproxy.core.errors import UserError
from stormproxy.results.format import Results, TrialResult
from stormproxy.session.reader import read_session
from stormproxy.session.records import ExchangeRecord, RequestRecord, ResponseRecord

_TEXT_KEPT = 1500
_CALLS_KEPT = 60


class _Texts(dict[str, int]):
    """Most trials repeat the same few replies, so each text is stored once."""

    def number(self, text: str) -> int:
        if len(text) > _TEXT_KEPT:
            half = _TEXT_KEPT // 2
            text = f"{text[:half]}\n… {len(text) - 2 * half:,} characters left out …\n{text[-half:]}"
        return self.setdefault(text, len(self))


def trial_details(results: Results) -> dict[str, Any]:
    texts = _Texts()
    newly = set(results.comparison.newly_failing if results.comparison else ())
    flaky = results.reliability.flaky if results.reliability else {}
    trials = [
        {
            "id": trial.id,
            "outcome": trial.outcome,
            "shade": "bad" if trial.failed else "good" if trial.is_conclusive else "unknown",
            "tags": [
                *trial.fault_names,
                *(["flaky"] * (trial.case in flaky)),
                *(["new"] * (trial.id in newly)),
            ],
            "seconds": trial.seconds,
            "prompt": texts.number(trial.prompt),
            "answer": texts.number(trial.answer),
            "evidence": [texts.number(line) for line in (*trial.evidence, *trial.warnings)],
            "ledger": [texts.number(line) for line in trial.ledger.lines()] if trial.ledger else [],
            "session": Path(trial.session).name,
            "calls": _calls(trial, texts),
            "count": trial.exchanges,
        }
        for trial in results.trials
    ]
    return {"trials": trials, "texts": list(texts)}


def _calls(trial: TrialResult, texts: _Texts) -> list[dict[str, Any]] | None:
    if not trial.session:
        return None
    try:
        exchanges = read_session(Path(trial.session)).exchanges if trial.exchanges else []
    except UserError:
        return None
    return [_call(exchange, texts) for exchange in exchanges[:_CALLS_KEPT]]


def _call(exchange: ExchangeRecord, texts: _Texts) -> dict[str, Any]:
    panes = {"The agent got": _reply(exchange.response)}
    if exchange.forwarded:
        panes = {
            "The agent sent": _request(exchange.request),
            "The backend got": _request(exchange.forwarded),
        } | panes
    elif exchange.faults:
        real = _reply(exchange.upstream) if exchange.upstream else "Nothing: it was not called."
        panes = {"The backend sent": real} | panes
    return {
        "label": texts.number(exchange.label),
        "backend": exchange.backend,
        "at": round(exchange.at, 3),
        "end": round(exchange.ended_at, 3),
        "result": exchange.result,
        "faults": [texts.number(f"{fault.fault}: {fault.effect}") for fault in exchange.faults],
        "panes": [[texts.number(title), texts.number(text)] for title, text in panes.items()],
    }


def _request(request: RequestRecord) -> str:
    return request.body or ""


def _reply(response: ResponseRecord) -> str:
    heading = (
        f"{response.status or 'No response'}{'' if response.end == 'complete' else f' ({response.end})'}"
    )
    reply = response.reply
    if reply is None or not (reply.text or reply.tool_calls):
        binary = f"{len(response.content):,} bytes of binary data" if response.body_base64 else ""
        return f"{heading}\n\n{response.body or binary}".strip()
    calls = [f"{call.name}({call.arguments})" for call in reply.tool_calls]
    finish = f", finish: {reply.finish}" if reply.finish else ""
    return "\n\n".join(
        filter(None, [heading + finish, reply.text, *calls, reply.error and f"Error: {reply.error}"])
    )
