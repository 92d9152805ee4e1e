"""What an HTTP answer means, and how much of it is safe to keep."""

import re
import time
from collections.abc import Iterable
from email.utils import mktime_tz, parsedate_tz
from urllib.parse import unquote

import httpx

from outbox.domain.delivery import Refused, Unavailable

QUOTED_CHARACTERS = 200

_UNAVAILABLE = frozenset({429, 502, 503, 504})
_WORD = re.compile(r"[^\W_]+")
# A shorter piece of a secret is hidden only where it stands alone.
_TELLING_LENGTH = 4


def failure(response: httpx.Response, body: bytes, secrets: Iterable[str]) -> Refused | Unavailable:
    status = response.status_code
    reason = f"HTTP {status} {httpx.codes.get_reason_phrase(status)}".strip()
    if 300 <= status < 400:
        reason += " (redirects are not followed)"
    elif quoted := excerpt(body.decode(errors="replace"), secrets):
        reason += f": {quoted}"
    if status in _UNAVAILABLE:
        return Unavailable(reason, _retry_after(response.headers.get("retry-after", "")))
    return Refused(reason)


def excerpt(text: str, secrets: Iterable[str]) -> str:
    """The start of a text, without any word of a secret.

    Word by word, because receivers echo a request in part, or escaped for JSON, HTML or a URL.
    """
    hidden = {word for it in secrets for word in _WORD.findall(f"{it} {unquote(it)}".lower())}
    telling = [word for word in hidden if len(word) >= _TELLING_LENGTH]

    def shown(match: re.Match[str]) -> str:
        word = match[0].lower()
        cut_short = match.end() == QUOTED_CHARACTERS
        return "…" if cut_short or word in hidden or any(it in word for it in telling) else match[0]

    return _WORD.sub(shown, text[:QUOTED_CHARACTERS]).strip()


def _retry_after(value: str) -> float | None:
    try:
        date = parsedate_tz(value)
        return max(0.0, mktime_tz(date) - time.time() if date else float(int(value)))
    except ValueError, OverflowError:
        return None
