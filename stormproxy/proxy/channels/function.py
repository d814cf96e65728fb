"""One call of a function in the agent's process. The probe is its client, and also its backend."""

from stormproxy.dialects import function
from stormproxy.probe.channel import CLAIM, CLIENT, EXIT, RELEASE, SERVER
from stormproxy.proxy.channels.base import Channel
from stormproxy.proxy.exchange import Exchange
from stormproxy.wire.json_values import Object, text_at
from stormproxy.wire.messages import Data, End, Ending, Step


class FunctionChannel(Channel):
    _name: str
    _exchange: Exchange | None = None
    _reply = b""

    def greet(self, hello: Object) -> Object:
        self._name = text_at(hello, "name")
        return {}

    def receive(self, tag: bytes, payload: bytes) -> None:
        if self._exchange is None:
            self._exchange = self._begin(function.request_of(self._name, payload))
            self._exchange.start()
        elif tag == CLAIM:
            self._context.claims[int(payload)] = self._exchange
            self._send(tag, b"")
        elif tag == RELEASE:
            self._context.claims.pop(int(payload), None)
            self._send(tag, b"")
        elif tag == SERVER:
            self._release_all()
            for step in function.reply_steps(payload):
                self._exchange.from_backend(step)
        self._carry_out(self._exchange)

    def close(self) -> None:
        self._release_all()
        super().close()

    def _dial(self, exchange: Exchange) -> None:
        self._send(SERVER, b"")

    def _give(self, exchange: Exchange, step: Step) -> None:
        if isinstance(step, Data):
            self._reply += step.content
        elif isinstance(step, End):
            self._send(CLIENT, self._reply.replace(b"\n", b" "))
        elif isinstance(step, Ending):
            self._send(EXIT, b"")

    def _release_all(self) -> None:
        claims = self._context.claims
        for port in [port for port, owner in claims.items() if owner is self._exchange]:
            del claims[port]
