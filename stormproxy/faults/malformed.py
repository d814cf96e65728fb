"""Faults in which a reply arrives whole, and is not what it should be."""

import random
import string
from abc import abstractmethod
from typing import Annotated

from stormproxy.dialects import Call, ModelDialect
from stormproxy.dialects.reply import Reply
from stormproxy.documents import one_of
from stormproxy.faults.base import Shot
from stormproxy.faults.incoming import Incoming
from stormproxy.faults.midway import MidwayFault, Moment
from stormproxy.faults.rewriting import Rewrite, RewritingFault, with_text_only
from stormproxy.wire.json_values import parse
from stormproxy.wire.messages import Data, Steps
from stormproxy.wire.pump import play


def break_json(text: bytes) -> bytes:
    """A trailing comma: still JSON to the eye, and to no parser."""
    text = text.strip()
    return text[:-1] + b"," + text[-1:] if text.endswith((b"}", b"]")) else text + b","


class InvalidJson(MidwayFault):
    """The body, or one event of a stream, is not quite JSON."""

    name = "invalid_json"
    family = "malformed"
    needs_next_event = True

    def in_body(self, shot: Shot, incoming: Incoming, body: bytes) -> Steps:
        if parse(body) is None:
            return incoming.untouched("the body is not JSON")
        shot.strike("broke the body's JSON")
        return play(incoming.with_body(break_json(body)))

    async def strike(self, shot: Shot, moment: Moment) -> Steps:
        while (event := await moment.incoming.take()) and event.data is None:
            yield Data(event.raw)
        if event is None:
            shot.decline("no JSON event followed")
        else:
            shot.strike(f"broke one event's JSON {moment.where}")
            yield Data(moment.incoming.framing.wrap(break_json(event.payload or b""), event))
        async for step in moment.resume():
            yield step


class Substitution(RewritingFault):
    """Puts something else in place of a model's words, or of any other body."""

    family = "malformed"

    scope: Annotated[str, one_of("scope", ("content", "body"))] = "content"
    """For a model: `content` keeps the envelope valid, and `body` replaces it too."""

    @abstractmethod
    def substitute(self, source: random.Random) -> tuple[str, str]:
        """The text, and a word for it."""

    def unfit(self, call: Call) -> str | None:
        return None

    def rewrite(self, shot: Shot, reply: Reply, said: str) -> Rewrite | str:
        text, word = self.substitute(shot.random)
        return Rewrite(with_text_only(reply, text), f"replaced the model's answer with {word}")

    def apply(self, shot: Shot, backend: Steps) -> Steps:
        if self.scope == "content" and isinstance(shot.call.dialect, ModelDialect):
            return super().apply(shot, backend)
        return self._replace_body(shot, backend)

    async def _replace_body(self, shot: Shot, backend: Steps) -> Steps:
        incoming = await Incoming.open(shot, backend)
        obstacle = incoming.obstacle
        if not obstacle and not incoming.framing.streamed and isinstance(body := await incoming.whole(), str):
            obstacle = body
        if obstacle:
            steps = incoming.untouched(obstacle)
        else:
            text, word = self.substitute(shot.random)
            shot.strike(f"replaced the body with {word}")
            steps = play(incoming.with_body(text.encode()))
        async for step in steps:
            yield step


class EmptyResponse(Substitution):
    """A success with nothing in it: a model says nothing, and any other body is empty."""

    name = "empty_response"

    def substitute(self, source: random.Random) -> tuple[str, str]:
        return "", "nothing"


class Garbage(Substitution):
    """A success full of noise: a model babbles, and any other body is gibberish."""

    name = "garbage"

    def substitute(self, source: random.Random) -> tuple[str, str]:
        alphabet = string.ascii_letters + "#%*~^ÃÂ¤§�"
        words = ("".join(source.choices(alphabet, k=source.randint(2, 9))) for _ in range(24))
        return " ".join(words), "noise"
