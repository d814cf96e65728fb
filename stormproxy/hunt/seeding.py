"""The conversations in a session that was recorded elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stormproxy.core.errors import UserError
from stormproxy.dialects import DIALECTS, ModelDialect
from stormproxy.dialects.model_input import text_of
from stormproxy.session.reader import read_session
from stormproxy.session.records import ExchangeRecord, PromptRecord
from stormproxy.wire.json_values import parse, text_at


@dataclass
class RecordedConversation:
    prompt: str
    exchanges: list[ExchangeRecord] = field(default_factory=list)


def seeds_in(path: Path, golden: Sequence[str]) -> list[RecordedConversation]:
    """A tool's call is taken to belong to the conversation that last called the model."""
    session = read_session(path)
    asked = {record.trial: record.text for record in session.records if isinstance(record, PromptRecord)}
    seeds: dict[str, RecordedConversation] = {}
    early: list[ExchangeRecord] = []
    current = None
    for exchange in session.exchanges:
        if opening := asked.get(exchange.trial or "") or opening_of(exchange):
            # An agent may wrap the user's words in a template of its own.
            prompt = max((each for each in golden if each in opening), key=len, default=opening)
            current = seeds.setdefault(prompt, RecordedConversation(prompt, list(early)))
        (current.exchanges if current else early).append(exchange.model_copy(update={"trial": "seed"}))
    if not seeds:
        raise UserError(
            f"{path} holds no prompt, and no call to a model to take one from. Record the agent at work."
        )
    return list(seeds.values())


def opening_of(exchange: ExchangeRecord) -> str:
    if not isinstance(dialect := DIALECTS.get(exchange.dialect), ModelDialect):
        return ""
    body = parse(exchange.request.content)
    turn = dialect.conversation(body).opening
    return (
        text_of(turn, "content")
        or text_of(turn, "parts")
        or text_at(body, "input")
        or text_at(body, "prompt")
    )
