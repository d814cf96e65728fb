"""HTTP/2 shares one socket among streams, so holding one side back must never stop both."""

import asyncio
import ssl
from pathlib import Path

import h2.config
import h2.connection
import h2.events
import httpx

DOWN, UP, FRAME = 12 << 20, 8 << 20, 16384


class SlowReader(asyncio.Protocol):
    """Opens its window late, and begins a large download once an upload is under way."""

    def connection_made(self, transport):
        self.transport, self.unsent, self.is_uploading = transport, DOWN, False
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        self.h2.initiate_connection()
        self.flush()

    def data_received(self, data):
        for event in self.h2.receive_data(data):
            if isinstance(event, h2.events.DataReceived):
                self.is_uploading = True
                asyncio.get_running_loop().call_later(0.008, self.acknowledge, event)
            elif isinstance(event, h2.events.StreamEnded):
                self.h2.send_headers(event.stream_id, [(":status", "200")], end_stream=event.stream_id != 1)
        self.flush()

    def acknowledge(self, event):
        self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        self.flush()

    def flush(self):
        if self.is_uploading:
            self.unsent = pour(self.h2, 1, self.unsent)
        self.transport.write(self.h2.data_to_send())


def pour(connection, stream, left):
    while left and (size := min(left, connection.local_flow_control_window(stream), FRAME)) > 0:
        left -= size
        connection.send_data(stream, bytes(size), end_stream=not left)
    return left


def test_a_download_and_an_upload_that_are_both_behind_finish(proxy, pki):
    async def transfer(port):
        reader, writer = await asyncio.open_connection("127.0.0.1", httpx.URL(proxy.url).port)
        writer.write(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\n\r\n" % port)
        await reader.readuntil(b"\r\n\r\n")
        roots = ssl.create_default_context(cafile=Path(proxy.env["SSL_CERT_FILE"]).with_name("ca.pem"))
        roots.set_alpn_protocols(["h2"])
        await writer.start_tls(roots, server_hostname="127.0.0.1")
        client, unsent, received, ended = h2.connection.H2Connection(), UP, 0, set()
        client.initiate_connection()
        for stream, method in ((1, "GET"), (3, "POST")):
            head = {":method": method, ":scheme": "https", ":authority": f"127.0.0.1:{port}", ":path": "/"}
            client.send_headers(stream, list(head.items()), end_stream=method == "GET")
        while ended != {1, 3} and not reader.at_eof():
            unsent = pour(client, 3, unsent)
            writer.write(client.data_to_send())
            for event in client.receive_data(await asyncio.wait_for(reader.read(1 << 20), 20)):
                if isinstance(event, h2.events.DataReceived):
                    received += len(event.data)
                    client.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                elif isinstance(event, h2.events.StreamEnded):
                    ended.add(event.stream_id)
        writer.transport.abort()
        return unsent, received

    async def run():
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(pki.server)
        tls.set_alpn_protocols(["h2"])
        server = await asyncio.get_running_loop().create_server(SlowReader, "127.0.0.1", 0, ssl=tls)
        try:
            return await transfer(server.sockets[0].getsockname()[1])
        finally:
            server.close()

    assert asyncio.run(run()) == (0, DOWN)
