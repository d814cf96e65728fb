"""Sorts a recorded session into conversations."""

from collections.abc import Mapping, Sequence

from stormproxy.dialects import DIALECTS, ModelDialect
from stormproxy.dialects.model_input import first_prompt
from stormproxy.history.conversation import History
from stormproxy.rules.matching import Tool
from stormproxy.session.reader import Session
from stormproxy.session.records import AnswerRecord, ExchangeRecord, PromptRecord
from stormproxy.wire.json_values import parse


def histories_in(
    session: Session, tools: Mapping[str, Tool], known_prompts: Sequence[str] = ()
) -> list[History]:
    """A tool's call is taken to belong to the conversation that last called the model.

    Each conversation also gets the traffic from before the first, since that is where an agent connects.
    """
    asked = {each.trial: each.text for each in session.records if isinstance(each, PromptRecord)}
    answers = {asked.get(each.trial): each for each in session.records if isinstance(each, AnswerRecord)}
    early: list[ExchangeRecord] = []
    by_prompt: dict[str, list[ExchangeRecord]] = {}
    current = early
    for exchange in session.exchanges:
        if opening := asked.get(exchange.trial or "") or opening_of(exchange):
            # An agent may wrap the user's words in a template of its own.
            prompt = max((each for each in known_prompts if each in opening), key=len, default=opening)
            current = by_prompt.setdefault(prompt, list(early))
        current.append(exchange)
    return [History(tuple(own), tools, prompt, answers.get(prompt)) for prompt, own in by_prompt.items()]


def opening_of(exchange: ExchangeRecord) -> str:
    if not isinstance(dialect := DIALECTS.get(exchange.dialect), ModelDialect):
        return ""
    body = parse(exchange.request.content)
    return first_prompt(dialect.conversation(body), body)
