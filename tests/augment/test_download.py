"""The guard on downloads, with a mock resolver and a server that the test runs on this machine."""

import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from memeutils.augment import download as downloads
from memeutils.augment.download import Refused, download, public_address


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        with suppress(OSError):
            if self.path.startswith("/to/"):
                self.wfile.write(f"HTTP/1.0 302 Found\r\nLocation: {self.path.removeprefix('/to/')}\r\n\r\n".encode())
            elif self.path == "/slow":
                for byte in b"HTTP/1.0 200 OK\r\n" + b"X: y\r\n" * 20 + b"\r\nlate":
                    self.wfile.write(bytes([byte]))
                    time.sleep(0.05)
            else:
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + b"x" * int(self.path[1:]))


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield server
        server.shutdown()


def resolver(*addresses):
    return lambda host, port, type: [(0, 0, 0, "", (address, port)) for address in addresses]


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "10.1.2.3",
        "192.168.0.1",
        "169.254.0.9",
        "100.64.0.1",
        "224.0.0.1",
        "::1",
        "fd00::1",
        "::ffff:10.0.0.1",
        "64:ff9b::a00:1",
    ],
)
def test_the_guard_refuses_a_host_with_any_address_that_is_not_public(address):
    with pytest.raises(Refused):
        public_address("https://pictures.example/a.png", resolver("93.184.216.34", address))


@pytest.mark.parametrize(
    "url", ["file:///a.png", "ftp://pictures.example/a", "x-raw-image:///1", "http://me@pictures.example/", "http://[/"]
)
def test_the_guard_takes_only_plain_web_addresses(url):
    assert public_address("https://pictures.example/a", resolver("93.184.216.34")) == ("93.184.216.34", 443)
    with pytest.raises(Refused):
        public_address(url, resolver("93.184.216.34"))


def test_downloads_are_bounded_and_every_redirect_is_checked(server, monkeypatch):
    def locate(url):
        if not url.startswith("http://pictures.example/"):
            raise Refused("not a public host")
        return server.server_address

    monkeypatch.setattr(downloads, "MAX_BYTES", 100)
    assert download("http://pictures.example/to//100", locate) == b"x" * 100
    for path, cause in {
        "101": "too large",
        "to/http://inside.example/": "not a public",
        "to//" * 5 + "1": "redirects",
    }.items():
        with pytest.raises(Refused, match=cause):
            download(f"http://pictures.example/{path}", locate)
    monkeypatch.setattr(downloads, "MAX_SECONDS", 0.3)
    with pytest.raises(Refused):
        download("http://pictures.example/slow", locate)
