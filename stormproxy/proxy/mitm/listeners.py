"""Our ports, and what their connections share."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from mitmproxy import http

from stormproxy.network.addresses import Address, Origin
from stormproxy.network.certificates import Identity
from stormproxy.proxy.acceptor import Acceptor
from stormproxy.proxy.channels.base import ChannelContext
from stormproxy.proxy.mitm import parsers
from stormproxy.proxy.mitm.connection import NOT_A_SERVER, Connection, ListenerConfig, SharedState
from stormproxy.proxy.mitm.link import NO_ROOM
from stormproxy.proxy.mitm.sockets import Peer
from stormproxy.proxy.mitm.translation import response_bytes
from stormproxy.proxy.settings import Settings
from stormproxy.wire.messages import Request, Response

_SECONDS_TO_CLOSE = 2


class Listeners:
    def __init__(
        self, channels: ChannelContext, authority: Identity, upstream_roots: Path, settings: Settings
    ) -> None:
        self.shared = SharedState(channels, settings, authority, upstream_roots)
        parsers.install()
        # This turns off a slow debugging aid in mitmproxy, which checks the type of each field of each message.
        http.MessageData.__post_init__ = lambda _: None  # type: ignore[method-assign]
        self._acceptors: list[Acceptor] = []

    @property
    def reverse(self) -> dict[Address, Origin]:
        return self.shared.reverse

    @property
    def is_busy(self) -> bool:
        return any(
            each.under_way or any(peer.transport.get_write_buffer_size() for peer in each.peers.values())
            for each in self.shared.connections
        )

    async def listen(self, address: Address, listener_config: ListenerConfig) -> Address:
        def refuse() -> bytes:
            self.shared.ran_out_of_files(listener_config.lane)
            return response_bytes(NO_ROOM.response)

        acceptor = Acceptor(lambda: Peer(Connection(self.shared, listener_config)), refuse)
        self._acceptors.append(acceptor)
        bound = await acceptor.listen(address)
        self.claim(bound, lambda _: NOT_A_SERVER)
        if listener_config.reverse:
            self.shared.reverse[bound] = listener_config.reverse
        return bound

    def claim(self, address: Address, answer: Callable[[Request], Response]) -> None:
        """Register one of our own ports, so that a proxied request for it is answered here and never forwarded."""
        self.shared.own[address] = answer

    def stop_accepting(self) -> None:
        for acceptor in self._acceptors:
            acceptor.close()

    async def close(self) -> None:
        self.stop_accepting()
        for connection in list(self.shared.connections):
            connection.hang_up()
        deadline = asyncio.get_running_loop().time() + _SECONDS_TO_CLOSE
        while self.shared.connections and asyncio.get_running_loop().time() < deadline:
            await asyncio.sleep(0.002)
