"""Compares what the business recorded with what consumers received. It imports nothing of the library."""

from dataclasses import dataclass
from typing import NamedTuple

# Kafka's timestamps and SQLite's clock count whole milliseconds.
CLOCK_GRAIN = 0.002


class Entry(NamedTuple):
    """A row of the business table. `number` is its place among all that were written for its key."""

    task_id: str
    destination: str
    checksum: int
    ordering_key: str | None
    number: int
    written_at: float
    delay: float
    parents: str

    @property
    def due_at(self):
        return self.written_at + self.delay


class Arrival(NamedTuple):
    task_id: str
    destination: str
    checksum: int
    at: float


@dataclass
class Findings:
    # The task ids that broke each rule.
    violations: dict[str, list[str]]
    duplicates: list[str]
    first_arrivals: dict[str, float]


def check(entries, arrivals):
    """`arrivals` are in the order in which each destination received them."""
    committed = {entry.task_id: entry for entry in entries}
    first, furthest = {}, {}
    phantom, out_of_order, duplicates = [], [], []
    for task_id, destination, checksum, at in arrivals:
        entry = committed.get(task_id)
        if entry is None or (destination, checksum) != (entry.destination, entry.checksum):
            phantom.append(task_id)
        elif task_id in first:
            duplicates.append(task_id)
        else:
            first[task_id] = at
            if entry.ordering_key is None:
                continue
            line = destination, entry.ordering_key
            if entry.number > furthest.get(line, -1):
                furthest[line] = entry.number
            # One that had to wait joins the end of its line, so later ones may pass it.
            elif not (entry.delay or entry.parents):
                out_of_order.append(task_id)

    def allowed_at(entry):
        return max([entry.due_at, *(first.get(parent, float("inf")) for parent in entry.parents.split())])

    violations = {
        "lost": [task_id for task_id in committed if task_id not in first],
        "phantom": phantom,
        "out of order": out_of_order,
        "early": [
            task_id for task_id, at in first.items() if at + CLOCK_GRAIN < allowed_at(committed[task_id])
        ],
    }
    return Findings(violations, duplicates, first)
