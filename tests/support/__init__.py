"""What tests of a running relay share: an application, a receiver, a child process and waiting."""

from .app import App
from .process import RelayProcess, run_outbox
from .receiver import Arrival, Receiver
from .waiting import eventually, stays

__all__ = ["App", "Arrival", "Receiver", "RelayProcess", "eventually", "run_outbox", "stays"]
