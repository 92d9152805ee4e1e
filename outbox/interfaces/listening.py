"""The `listen` setting, as a socket."""

import os
import re
import socket
from contextlib import suppress
from ipaddress import ip_address

from outbox.domain.errors import SettingsError

_ADDRESS = re.compile(r"(?:(?:\[([0-9a-fA-F:.]+)\]|([\w.-]*)):)?([0-9]{1,5})")


def read_address(listen: str) -> tuple[str, int]:
    """A port with no host is on loopback."""
    found = _ADDRESS.fullmatch(listen.strip())
    if not found or int(found[3]) > 65535:
        raise SettingsError("listen must be HOST:PORT, as in 127.0.0.1:8425, 0.0.0.0:8425 or [::1]:8425")
    return found[1] or found[2] or "127.0.0.1", int(found[3])


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower() == "localhost"


def bind(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise SettingsError(
            f"cannot listen on port {port} of {host} ({cause}): give --listen another address"
        ) from None
