"""Everything that a relay reads and writes about messages, as one object."""

from outbox.infrastructure.repositories.due import Due
from outbox.infrastructure.repositories.outcomes import Outcomes
from outbox.infrastructure.repositories.scans import Scans


class RelayStore(Scans, Outcomes, Due):
    pass
