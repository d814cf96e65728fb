"""nginx with HTTP/2 on loopback, and a count of what becomes of numbered POSTs to it."""

import shutil
import socket
import subprocess
from collections import Counter
from contextlib import contextmanager

from stormproxy.network.addresses import free_port
from tests.support.proxy import wait_for
from tests.support.raw_http import Http2, Message

NGINX = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
# `return` alone would answer without reading the body, so the requests go on to a second server.
CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr crit;
events {{ worker_connections 1024; }}
http {{
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    log_format paths $uri; access_log off;
    server {{
        listen 127.0.0.1:{port} ssl http2; ssl_certificate {identity}; ssl_certificate_key {identity};
        {settings}
        location / {{ proxy_pass http://127.0.0.1:{inner}; }}
    }}
    server {{ listen 127.0.0.1:{inner}; access_log processed.log paths; return 200 $uri; }}
}}
"""


@contextmanager
def nginx(folder, identity, settings=""):
    """Gives its URL. It answers with the request's path, and logs that path."""
    port = free_port()
    config = CONFIG.format(port=port, inner=free_port(), identity=identity, settings=settings)
    (folder / "nginx.conf").write_text(config)

    def is_listening():
        assert process.poll() is None, "nginx did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([NGINX, "-p", folder, "-c", folder / "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_for(is_listening)
            yield f"https://127.0.0.1:{port}"
        finally:
            process.terminate()


def post_many(peer, url, count, at_once):
    """How many POSTs got their own reply. The client keeps to one connection, and never tries again."""
    client, waiting, answered = Http2(peer, is_client=True), {}, 0
    for number in range(count):
        waiting[client.request(Message(("POST", f"/{number}"), chunks=[b"x" * 200]), url)] = number
        while len(waiting) >= (at_once if number < count - 1 else 1):
            stream_id, response = client.read()
            answered += response.body == b"/%d" % waiting.pop(stream_id) and response.reset is None
    return answered


def times_processed(folder):
    """Once nginx has stopped: how many requests it processed once, how many twice, and so on."""
    return dict(Counter(Counter((folder / "processed.log").read_text().split()).values()))
