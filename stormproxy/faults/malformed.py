"""Faults in which a reply arrives whole, and is not what it should be."""

import itertools
import random
import re
import string
from abc import abstractmethod
from typing import Annotated

from pydantic import Field

from stormproxy.config.documents import OneOrMany, one_of
from stormproxy.dialects import ApiCall, ModelDialect
from stormproxy.dialects.framing import Event
from stormproxy.dialects.reply import Reply
from stormproxy.faults.base import Fault, Firing, needs_bytes
from stormproxy.faults.editing import edit_events
from stormproxy.faults.incoming import Incoming
from stormproxy.faults.midway import MidwayFault, ResponseProgress
from stormproxy.faults.rewriting import Rewrite, RewritingFault, with_text_only
from stormproxy.faults.traits import CHECK_THE_BODY, Impact, Traits
from stormproxy.wire.json_values import parse
from stormproxy.wire.messages import Data, End, Steps
from stormproxy.wire.pump import play

_STYLES = ("split", "comments", "empty_chunk")
_MULTIBYTE_START = re.compile(rb"[\xc2-\xf4]")
_MOST_SPLITS = 50


def break_json(text: bytes) -> bytes:
    """Add a trailing comma, so that the text still looks like JSON but no parser accepts it."""
    text = text.strip()
    return text[:-1] + b"," + text[-1:] if text.endswith((b"}", b"]")) else text + b","


class InvalidJson(MidwayFault):
    """The body, or one event of a stream, is not quite JSON."""

    name = "invalid_json"
    family = "malformed"
    needs_next_event = True
    traits = Traits(Impact.MALFORMED, CHECK_THE_BODY, rank=11)

    def in_body(self, shot: Firing, incoming: Incoming, body: bytes) -> Steps:
        if parse(body) is None:
            return incoming.untouched("the body is not JSON")
        shot.strike("broke the body's JSON")
        return play(incoming.with_body(break_json(body)))

    async def strike(self, shot: Firing, progress: ResponseProgress) -> Steps:
        while (event := await progress.incoming.take()) and event.data is None:
            yield Data(event.raw)
        if event is None:
            shot.decline("no JSON event followed")
        else:
            shot.strike(f"broke one event's JSON {progress.where}")
            yield Data(progress.incoming.framing.wrap(break_json(event.payload or b""), event))
        async for step in progress.resume():
            yield step


class Substitution(RewritingFault):
    """Puts something else in place of a model's or a tool's words, or of any other body."""

    family = "malformed"

    scope: Annotated[str, one_of("scope", ("content", "body"))] = "content"
    """`content` keeps a provider's or MCP's envelope valid, and `body` replaces it too."""

    @abstractmethod
    def substitute(self, source: random.Random) -> tuple[str, str]:
        """Returns the replacement text, and a word that describes it in the fault's effect."""

    def unfit(self, call: ApiCall) -> str | None:
        return needs_bytes(call) if self.scope == "body" else None

    def rewrite(self, shot: Firing, reply: Reply, said: str) -> Rewrite | str:
        text, word = self.substitute(shot.random)
        return Rewrite(with_text_only(reply, text), f"replaced the model's answer with {word}")

    def apply(self, shot: Firing, backend: Steps) -> Steps:
        if self.scope == "content" and isinstance(shot.call.dialect, ModelDialect):
            return super().apply(shot, backend)
        if self.scope == "content" and shot.call.dialect.has_envelope:
            return self._replace_output(shot, backend)
        return self._replace_body(shot, backend)

    async def _replace_body(self, shot: Firing, backend: Steps) -> Steps:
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

    async def _replace_output(self, shot: Firing, backend: Steps) -> Steps:
        text, word = self.substitute(shot.random)

        def edit(event: Event) -> str | None:
            return (
                f"replaced the output with {word}"
                if shot.call.dialect.overwrite(shot.call, event, text)
                else None
            )

        async for step in edit_events(shot, await Incoming.open(shot, backend), edit, "there was no output"):
            yield step


class EmptyResponse(Substitution):
    """A success with nothing in it: a model or MCP tool says nothing, and any other body is empty."""

    name = "empty_response"
    traits = Traits(Impact.CORRUPTION, CHECK_THE_BODY, rank=12)

    def substitute(self, source: random.Random) -> tuple[str, str]:
        return "", "nothing"


class Garbage(Substitution):
    """A success full of noise: a model or MCP tool babbles, and any other body is gibberish."""

    name = "garbage"
    traits = Traits(Impact.CORRUPTION, CHECK_THE_BODY)

    def substitute(self, source: random.Random) -> tuple[str, str]:
        alphabet = string.ascii_letters + "#%*~^ÃÂ¤§�"
        words = ("".join(source.choices(alphabet, k=source.randint(2, 9))) for _ in range(24))
        return " ".join(words), "noise"


class OddFraming(Fault):
    """The reply is the same and still legal, but awkwardly framed. A sound client notices nothing."""

    name = "odd_framing"
    family = "malformed"
    traits = Traits(Impact.VARIATION)

    styles: Annotated[
        tuple[Annotated[str, one_of("style", _STYLES)], ...], OneOrMany, Field(min_length=1)
    ] = _STYLES
    """Any of `split` (inside events and characters), `comments` (or pings) and `empty_chunk` (Chat's first)."""

    def unfit(self, call: ApiCall) -> str | None:
        return needs_bytes(call)

    async def apply(self, shot: Firing, backend: Steps) -> Steps:
        incoming = await Incoming.open(shot, backend)
        dialect, framing = shot.call.dialect, incoming.framing
        filler = dialect.keepalive(framing) if "comments" in self.styles else b""
        first = dialect.preamble() if "empty_chunk" in self.styles and framing.streamed else None
        used = [
            style
            for style, applies in zip(_STYLES, ("split" in self.styles, filler, first), strict=True)
            if applies
        ]
        obstacle = incoming.obstacle or (None if used else "this reply cannot be framed in those ways")
        body = b"" if obstacle or framing.streamed else await incoming.whole()
        if obstacle or isinstance(body, str):
            async for step in incoming.untouched(obstacle or str(body)):
                yield step
            return
        yield incoming.head.reframed()
        shot.strike(f"framed oddly ({', '.join(used)})")
        for piece in self._pieces((framing.render(first) if first else b"") + body):
            yield Data(piece)
        while event := await incoming.take():
            for piece in self._pieces(filler + event.raw):
                yield Data(piece)
        yield incoming.ending or End()

    def _pieces(self, content: bytes) -> list[bytes]:
        if "split" not in self.styles:
            return [content]
        characters = itertools.islice(_MULTIBYTE_START.finditer(content), _MOST_SPLITS)
        edges = {0, 2, len(content) // 2, len(content) - 1, *(found.end() for found in characters)}
        return [content[start:end] for start, end in itertools.pairwise([*sorted(edges - {-1}), None])]
