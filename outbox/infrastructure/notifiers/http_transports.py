"""The connections that requests go over: to anywhere, or only to public addresses."""

import socket
import ssl
from functools import cached_property, lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyqwest
from pyqwest.httpx import AsyncPyqwestTransport

from outbox.domain.calls import in_thread
from outbox.domain.errors import SettingsError
from outbox.infrastructure.notifiers.brief_cache import BriefCache

DNS_SECONDS = 30.0
PINNED_HOSTS = 512

_NAT64 = ip_network("64:ff9b::/96")
# Naming any proxy turns off those of the environment, and this one is used for no host.
_NO_PROXY = pyqwest.Proxy("http://localhost", no_proxy="*,0.0.0.0/0,::/0")


class PrivateAddressError(Exception):
    """A looked-up endpoint leads somewhere that customers must not reach."""


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        if address in _NAT64 or address.ipv4_mapped:
            return is_public(IPv4Address(address.packed[-4:]))
        if address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


class Transports:
    def __init__(self, ca_file: str | None) -> None:
        self._ca = None if ca_file is None else _read_ca(ca_file)
        self._addresses = BriefCache(_resolve, seconds=DNS_SECONDS, size=10_000)
        self._pinned = lru_cache(PINNED_HOSTS)(self._pin)

    @cached_property
    def anywhere(self) -> AsyncPyqwestTransport:
        return self._transport(use_system_dns=True)

    async def public(self, url: str) -> AsyncPyqwestTransport:
        """A transport that connects only to the addresses checked here. It asks DNS nothing itself."""
        # The host as the transport will read it: parsers disagree about the likes of 0x7f.1.
        host = urlsplit(pyqwest.Request("GET", url).url).hostname or ""
        addresses = await self._addresses.get(host)
        if not all(is_public(ip_address(address)) for address in addresses):
            raise PrivateAddressError(
                f"{host} is not a public address: correct the endpoint, or set allow_private_endpoints"
            )
        return self._pinned(host, addresses)

    def close(self) -> None:
        """A transport closes its connections when it is dropped."""
        self._addresses.clear()
        self._pinned.cache_clear()
        vars(self).pop("anywhere", None)

    def _pin(self, host: str, addresses: tuple[str, ...]) -> AsyncPyqwestTransport:
        return self._transport(dns_overrides={host: addresses}, proxy=_NO_PROXY)

    def _transport(self, **route: Any) -> AsyncPyqwestTransport:
        transport = pyqwest.HTTPTransport(
            tls_include_system_certs=True,
            tls_ca_cert=self._ca,
            follow_redirects=False,
            pool_max_idle_per_host=256,
            enable_gzip=False,
            enable_brotli=False,
            enable_zstd=False,
            # Its spans would hold whole URLs, and replace the message's own traceparent.
            enable_otel=False,
            **route,
        )
        return AsyncPyqwestTransport(transport)


async def _resolve(host: str) -> tuple[str, ...]:
    found = await in_thread(socket.getaddrinfo, host, None, socket.AF_UNSPEC, socket.SOCK_STREAM)
    return tuple(sorted({str(address[0]) for *_, address in found}))


def _read_ca(ca_file: str) -> bytes:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(ca_file)
        return Path(ca_file).read_bytes()
    except OSError as error:
        raise SettingsError(f"ca_file {ca_file!r} must be a file of PEM certificates: {error}") from None
