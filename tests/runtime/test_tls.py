import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Security
from tornado.iostream import SSLIOStream

from stillery.runtime.tls import isolate_connections


def connected(security):
    ours, theirs = socket.socketpair()
    server = security.get_listen_args("scheduler")["ssl_context"]
    client = security.get_connection_args("client")["ssl_context"]
    with ThreadPoolExecutor() as pool:
        peer = pool.submit(client.wrap_socket, theirs)
        return server.wrap_socket(ours, server_side=True), peer.result()


def test_a_broken_connection_leaves_the_others_open():
    isolate_connections()
    security = Security.temporary()
    (broken, gone), (sound, peer) = connected(security), connected(security)

    async def listen():
        stream = SSLIOStream(sound)
        await stream.wait_for_handshake()
        gone.close()
        with pytest.raises(OSError):
            broken.send(b"lost")
        heard = stream.read_bytes(5)
        peer.send(b"hello")
        return await heard

    with broken, sound, peer:
        assert asyncio.run(listen()) == b"hello"
