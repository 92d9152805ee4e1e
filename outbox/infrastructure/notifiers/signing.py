"""Standard Webhooks: the headers that identify a request, and sign it."""

import hmac
from base64 import b64encode
from collections.abc import Sequence
from urllib.parse import quote

from outbox.domain.endpoint import signing_key

_UNENCODED = "".join(map(chr, range(0x21, 0x7F))).replace("%", "")


def header_value(text: str) -> str:
    """Percent-encode what a header cannot carry: controls, all beyond ASCII, and a space at either end."""
    if text.isascii() and text.isprintable() and text == text.strip():
        return text
    return quote(text, safe=_UNENCODED)


def webhook_headers(task_id: str, payload: bytes, secrets: Sequence[str], now: float) -> dict[str, str]:
    # Receivers drop repeated ids, so two task ids must never be spelled alike: '%' is always encoded.
    webhook_id = quote(task_id, safe=_UNENCODED) if "%" in task_id else header_value(task_id)
    timestamp = str(int(now))
    if not secrets:
        return {"webhook-id": webhook_id, "webhook-timestamp": timestamp}
    # Dots separate the signed parts.
    webhook_id = webhook_id.replace(".", "%2E")
    signed = f"{webhook_id}.{timestamp}.".encode() + payload
    digests = (hmac.digest(signing_key(secret), signed, "sha256") for secret in secrets)
    signature = " ".join(f"v1,{b64encode(digest).decode()}" for digest in digests)
    return {"webhook-id": webhook_id, "webhook-timestamp": timestamp, "webhook-signature": signature}
