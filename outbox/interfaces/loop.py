"""The event loop that our own threads and commands run on."""

import asyncio
import sys
from collections.abc import Coroutine
from typing import Any

if sys.platform == "win32":
    # psycopg cannot use Windows' default loop.
    new_event_loop = asyncio.SelectorEventLoop
else:
    from uvloop import new_event_loop


def run_loop[T](main: Coroutine[Any, Any, T]) -> T:
    return asyncio.run(main, loop_factory=new_event_loop)
