"""Fetching a picture from an address that a web service gave us: public hosts only, bounded in size and time."""

import http.client
import ipaddress
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any
from urllib.parse import urljoin, urlsplit

MAX_BYTES = 10 * 2**20
MAX_SECONDS = 15.0
MAX_REDIRECTS = 3
Resolver = Callable[..., list[Any]]
NAT64 = ipaddress.ip_network("64:ff9b::/96")


class Refused(OSError):
    """This is raised for an address or an answer that is not accepted."""


def public_address(url: str, resolve: Resolver = socket.getaddrinfo) -> tuple[str, int]:
    """Return the IP address and port to connect to. Every address of the host must be public."""
    try:
        parts = urlsplit(url)
        port = parts.port or (443 if parts.scheme == "https" else 80)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username is not None:
            raise Refused(f"not a plain http(s) address: {url}")
        addresses = [
            ipaddress.ip_address(found[4][0]) for found in resolve(parts.hostname, port, type=socket.SOCK_STREAM)
        ]
    except ValueError as error:
        raise Refused(f"not an address: {url}") from error
    if not addresses or not all(map(_is_public, addresses)):
        raise Refused(f"not a public host: {parts.hostname}")
    return str(addresses[0]), port


def _is_public(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bool:
    if isinstance(address, ipaddress.IPv6Address):  # it may wrap an IPv4 address
        if address in NAT64:
            address = ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)
        else:
            address = address.ipv4_mapped or address.sixtofour or address
    return address.is_global and not address.is_multicast


def download(url: str, locate: Callable[[str], tuple[str, int]] = public_address) -> bytes:
    """Return the body at a URL. Each redirect is checked anew, and only the address that was checked is contacted."""
    deadline = time.monotonic() + MAX_SECONDS
    for _ in range(MAX_REDIRECTS + 1):
        try:
            status, location, body = _get(url, locate(url), deadline)
        except (http.client.HTTPException, ValueError, ConnectionResetError) as error:  # the deadline can cause a reset
            raise Refused(f"no proper answer from {url}") from error
        if time.monotonic() >= deadline or len(body) > MAX_BYTES:
            raise Refused(f"too slow or too large: {url}")
        if status == 200:
            return body
        if status not in (301, 302, 303, 307, 308) or not location:
            raise Refused(f"status {status}: {url}")
        url = urljoin(url, location)
    raise Refused(f"too many redirects: {url}")


def _get(url: str, address: tuple[str, int], deadline: float) -> tuple[int, str | None, bytes]:
    """Make one request, and return its status, its redirect and its body."""
    parts = urlsplit(url)
    target = parts.path or "/"
    if parts.query:
        target += f"?{parts.query}"
    seconds = max(0.01, deadline - time.monotonic())
    with (
        socket.create_connection(address, seconds) as sock,
        sock.dup() as handle,
        closing(http.client.HTTPConnection(parts.netloc)) as connection,
    ):

        def hang_up() -> None:  # a socket's own time limit starts again with every byte
            with suppress(OSError):
                handle.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(max(0.0, deadline - time.monotonic()), hang_up)
        timer.start()
        try:
            if parts.scheme == "https":
                connection.sock = ssl.create_default_context().wrap_socket(sock, server_hostname=parts.hostname)
            else:
                connection.sock = sock
            connection.request("GET", target, headers={"User-Agent": "memeutils"})
            with connection.getresponse() as response:
                return response.status, response.getheader("Location"), response.read(MAX_BYTES + 1)
        finally:
            timer.cancel()
