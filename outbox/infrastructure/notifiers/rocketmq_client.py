"""The parts of RocketMQ's official client that we use: its protocol, request signing and message ids.

Its `Producer` is left out. That blocks on route look-ups, retries by itself, cannot tell a missing topic from
a dead proxy, and finds its own address by connecting a socket to a public one.
"""

import logging
import sys
from types import ModuleType

from outbox.domain.errors import MissingExtraError

# The real module creates ~/logs, and reconfigures logging, which closes the application's handlers.
_log_config = ModuleType("rocketmq.v5.log.log_config")
vars(_log_config)["logger"] = logging.getLogger("rocketmq-python-client")
sys.modules.setdefault(_log_config.__name__, _log_config)

try:
    import grpc  # type: ignore[import-untyped]
    from rocketmq import Credentials
    from rocketmq import grpc_protocol as protocol
    from rocketmq.v5.util import ClientId, MessageIdCodec, Signature
except ImportError:
    raise MissingExtraError("RocketMQ", "rocketmq") from None

__all__ = ["ClientId", "Credentials", "MessageIdCodec", "Signature", "grpc", "protocol"]
