"""Follows the conversation on one of OpenAI's WebSockets, where a request says only what is new."""

from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from cachetools import FIFOCache

from stormproxy.dialects.base import ApiCall
from stormproxy.dialects.openai_sockets import TURN, OpenAIRealtime, ResponsesSocket
from stormproxy.dialects.responses_items import TERMINAL
from stormproxy.wire.json_values import Object, count_at, object_at, objects_at, serialise, text_at
from stormproxy.wire.messages import BODY_LIMIT

# Beyond this many bytes, the oldest items of a Realtime conversation are forgotten, as the backend forgets them.
_MOST_REMEMBERED = 1024 * 1024
# Errors whose parameter or code begins so are about some other event than a `response.create`.
_OTHER_SUBJECTS = ("session", "item", "audio", "input_audio", "response_cancel", "invalid_tool_call_id")
_OUR_ITEM = "item_stormproxy_"


@dataclass(eq=False)
class Turn:
    asked: Object
    """The agent's `response.create`, or a stand-in if the backend began the turn, as it does when speech ends."""
    body: Object = field(default_factory=dict)
    response_id: str = ""
    given: dict[int, Object] = field(default_factory=dict)
    """The finished output items that the agent has been given, by their position."""
    real: list[Object] | None = None
    """The output items that the backend has announced. It is None if the backend was never asked."""

    @property
    def output(self) -> list[Object]:
        return _as_input([item for _, item in sorted(self.given.items())])


def _as_input(items: list[Object]) -> list[Object]:
    """Output items as a client would send them back, without the ids that only one connection knows."""

    def plain(item: Object) -> Object:
        if item.get("type") == "function_call":
            return {key: item.get(key) for key in ("type", "call_id", "name", "arguments")}
        if item.get("type") != "message":
            return {key: value for key, value in item.items() if key != "id"}
        words = (text_at(part, "text") or text_at(part, "transcript") for part in objects_at(item, "content"))
        content = [{"type": "output_text", "text": text} for text in words]
        return {"type": "message", "role": "assistant", "content": content}

    return [plain(item) for item in items if item.get("type") != "reasoning"]


class Conversation(ABC):
    """Is told of every event, in both directions. An event may have any shape."""

    def hear(self, event: Object) -> Object | None:
        """Note any other event of the agent's. If it brings a tool's result, return the body of a turn after it."""
        return None

    @abstractmethod
    def begin(self, asked: Object) -> Turn: ...

    def unasked(self, event: Object) -> Object | None:
        """For an event that no turn owns: if it begins a response, what stands in for that turn's request."""
        lane = {key: value for key, value in event.items() if key == "stream_id"}
        return lane if text_at(event, "type") == "response.created" else None

    @abstractmethod
    def owner(self, event: Object, turns: list[Turn]) -> Turn | None:
        """Which of the turns that the backend is working on its event belongs to."""

    @abstractmethod
    def is_last(self, event: Object) -> bool: ...

    @abstractmethod
    def given(self, turn: Turn, event: Object) -> None:
        """Note an event as the agent got it, after any fault."""

    def request_for(self, turn: Turn, edited: Object | None) -> Object:
        """The `response.create` for the backend. `edited` is the turn's body, if a fault has changed it."""
        return turn.asked

    def catch_up(self) -> list[Object]:
        """Events that tell the backend of output that a recording or a fault gave the agent."""
        return []

    def answers_catch_up(self, event: Object) -> bool:
        return False


class ResponsesConversation(Conversation):
    def __init__(self) -> None:
        self._turns: FIFOCache[str, Turn] = FIFOCache(BODY_LIMIT, lambda turn: len(serialise(turn.body)))

    def begin(self, asked: Object) -> Turn:
        body = {key: value for key, value in asked.items() if key not in ("type", "event_id")}
        if earlier := self._before(asked):
            del body["previous_response_id"]
            # A conversation that began on another connection keeps the id that it started from.
            body |= {key: value for key, value in earlier.body.items() if key == "previous_response_id"}
            body["input"] = _items(earlier.body) + earlier.output + _items(asked)
        return Turn(asked, body)

    def owner(self, event: Object, turns: list[Turn]) -> Turn | None:
        kind = text_at(event, "type")
        is_aside = kind.startswith(("response.steer", "response.content_part_buffer"))
        if is_aside or not (kind == "error" or kind.startswith("response.")):
            return None
        turn = next((each for each in turns if each.body.get("stream_id") == event.get("stream_id")), None)
        if turn and kind in TERMINAL:
            turn.real = objects_at(event, "response", "output")
        return turn

    def is_last(self, event: Object) -> bool:
        return text_at(event, "type") in (*TERMINAL, "error")

    def given(self, turn: Turn, event: Object) -> None:
        if text_at(event, "type") in TERMINAL and len(serialise(turn.body)) <= BODY_LIMIT:
            turn.given = dict(enumerate(objects_at(event, "response", "output")))
            self._turns[text_at(event, "response", "id")] = turn

    def request_for(self, turn: Turn, edited: Object | None) -> Object:
        earlier, body = self._before(turn.asked), edited or turn.body
        if earlier and (earlier.real is None or _as_input(earlier.real) != earlier.output):
            # The backend does not have the response that the agent continues from, so it is sent everything.
            return {"type": TURN} | body
        new = len(objects_at(turn.asked, "input"))
        return turn.asked | {"input": _items(edited)[-new:]} if edited and new else turn.asked

    def _before(self, asked: Object) -> Turn | None:
        name = text_at(asked, "previous_response_id")
        return self._turns.get(name) if name else None


def _items(body: Object) -> list[Object]:
    text = text_at(body, "input")
    return [{"role": "user", "content": text}] if text else objects_at(body, "input")


class RealtimeConversation(Conversation):
    """The conversation holds no audio, since the pieces in which speech arrives differ from run to run."""

    def __init__(self, model: str | None) -> None:
        self._settings: Object = {"model": model} if model else {}
        self._entries: deque[Object | Turn] = deque()
        self._untold: list[Turn] = []
        self._announced: dict[int, Object] = {}
        self._told = 0

    def hear(self, event: Object) -> Object | None:
        kind, item = text_at(event, "type"), object_at(event, "item")
        if kind == "session.update":
            self._settings |= {
                key: value for key, value in object_at(event, "session").items() if key != "type"
            }
        elif kind == "conversation.item.create":
            self._entries.append(_without_audio({key: value for key, value in item.items() if key != "id"}))
            if item.get("type") == "function_call_output":
                return self._body({})
            self._forget_the_oldest()
        return None

    def begin(self, asked: Object) -> Turn:
        turn = Turn(asked, self._body(object_at(asked, "response")))
        if turn.body.get("conversation") != "none":
            self._entries.append(turn)
            self._untold = [*self._untold[-1:], turn]
        return turn

    def owner(self, event: Object, turns: list[Turn]) -> Turn | None:
        kind, item = text_at(event, "type"), object_at(event, "item")
        waiting = [turn for turn in turns if not turn.response_id]
        if kind == "error":
            return next((turn for turn in waiting if _is_about(object_at(event, "error"), turn)), None)
        if kind.startswith("conversation.item."):
            known = (
                turn for turn in turns for each in turn.real or () if each.get("id") == item.get("id", "")
            )
            return next(known, None)
        if not kind.startswith("response."):
            return None
        name = text_at(event, "response_id") or text_at(event, "response", "id")
        named = [turn for turn in turns if name and turn.response_id == name]
        turn = next(iter(named or (waiting if name or kind == "response.created" else turns)), None)
        if turn:
            turn.response_id = turn.response_id or name
            turn.real = [*(turn.real or ()), *filter(None, [item]), *objects_at(event, "response", "output")]
        return turn

    def is_last(self, event: Object) -> bool:
        return text_at(event, "type") in ("response.done", "error")

    def given(self, turn: Turn, event: Object) -> None:
        # An agent may run a tool as soon as its arguments are done, so an item counts from then.
        kind, place = text_at(event, "type"), count_at(event, "output_index") or 0
        if kind == "response.output_item.added":
            self._announced[place] = object_at(event, "item")
        elif kind == "response.function_call_arguments.done":
            turn.given[place] = self._announced.pop(place, {}) | event | {"type": "function_call"}
        elif kind == "response.output_item.done":
            turn.given[place] = object_at(event, "item")
        elif kind == "response.done":
            turn.given |= enumerate(objects_at(event, "response", "output"))

    def catch_up(self) -> list[Object]:
        events = []
        for turn in self._untold:
            if turn.real is None and turn.given:
                turn.real, missing = [], turn.output
            else:
                known = [each.get("call_id") for each in turn.real or ()]
                missing = [each for each in turn.output if "call_id" in each and each["call_id"] not in known]
            for item in missing:
                self._told += 1
                turn.real = [*(turn.real or ()), item]
                own = item | {"id": f"{_OUR_ITEM}{self._told}"}
                events.append({"type": "conversation.item.create", "item": own})
        return events

    def answers_catch_up(self, event: Object) -> bool:
        return text_at(event, "item", "id").startswith(_OUR_ITEM)

    def _body(self, options: Object) -> Object:
        return self._settings | {"input": self._forget_the_oldest()} | options

    def _forget_the_oldest(self) -> list[Object]:
        """Returns the items that remain."""
        groups = [each.output if isinstance(each, Turn) else [each] for each in self._entries]
        sizes = deque(len(serialise(group)) for group in groups)
        excess = sum(sizes) - _MOST_REMEMBERED
        while excess > 0 and len(sizes) > 1:
            excess -= sizes.popleft()
            self._entries.popleft()
        return [item for group in groups[len(groups) - len(sizes) :] for item in group]


def _without_audio(item: Object) -> Object:
    parts = [
        {key: value for key, value in part.items() if key != "audio"} for part in objects_at(item, "content")
    ]
    return item | {"content": parts} if parts else item


def _is_about(error: Any, turn: Turn) -> bool:
    if cause := text_at(error, "event_id") or text_at(turn.asked, "event_id"):
        is_general = error.get("type") == "server_error" and not error.get("event_id")
        return is_general or error.get("event_id") == turn.asked.get("event_id") == cause
    return not any(text_at(error, key).startswith(_OTHER_SUBJECTS) for key in ("param", "code"))


def conversation_on(handshake: ApiCall) -> Conversation | None:
    if isinstance(handshake.dialect, OpenAIRealtime):
        return RealtimeConversation(handshake.model)
    return ResponsesConversation() if isinstance(handshake.dialect, ResponsesSocket) else None
