"""A run's result, with the duplicates and the time to recover of each kind of fault."""

from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import accumulate
from statistics import median

from .checker import Entry, Findings
from .faults import Fault

# A message that arrived this shortly before a fault may not have been recorded yet.
UNRECORDED_SECONDS = 0.25


@dataclass(repr=False)
class Report:
    entries: list[Entry]
    findings: Findings
    faults: list[Fault]

    @property
    def violations(self):
        return {rule: culprits for rule, culprits in self.findings.violations.items() if culprits}

    def __str__(self):
        entries, faults, duplicates = self.entries, self.faults, len(self.findings.duplicates)
        shares = Counter(entry.destination for entry in entries).most_common()
        lines = [
            f"{len(entries):,} messages through {len(faults)} faults",
            ", ".join(f"{count:,} to {name}" for name, count in shares),
            f"{sum(it.delay > 0 for it in entries):,} delayed, "
            f"{sum(bool(it.parents) for it in entries):,} waiting for other steps",
            "",
            *(
                f"{rule:<20}{len(culprits):>9,}  {' '.join(culprits[:5])}".rstrip()
                for rule, culprits in self.findings.violations.items()
            ),
            f"{'duplicated':<20}{duplicates:>9,}",
        ]
        if faults and self.findings.first_arrivals:
            lines += [
                "",
                f"{'fault':<30}{'count':>6}{'duplicates each':>17}{'median s':>10}{'longest s':>11}",
            ]
            lines += self._rows()
        return "\n".join(lines)

    def _rows(self):
        blamed, recoveries = self._duplicates(), defaultdict(list)
        for fault, seconds in self._recoveries():
            recoveries[fault.kind].append(seconds)
        blamed["all"] = len(self.findings.duplicates)
        rows = [*sorted(recoveries.items()), ("all", [it for each in recoveries.values() for it in each])]
        return [
            f"{kind:<30}{len(times):>6}{blamed[kind] / len(times):>17.1f}"
            f"{median(times):>10.1f}{max(times):>11.1f}"
            for kind, times in rows
        ]

    def _duplicates(self):
        """Each counts against the last fault to have begun when its first copy arrived."""
        faults, first = sorted(self.faults, key=lambda it: it.began), self.findings.first_arrivals
        starts = [fault.began - UNRECORDED_SECONDS for fault in faults]
        places = (bisect_right(starts, first[task_id]) for task_id in self.findings.duplicates)
        return Counter(faults[place - 1].kind for place in places if place)

    def _recoveries(self):
        """From each fault's end until everything that was due by then had arrived."""
        first = self.findings.first_arrivals
        due, arrived = zip(
            *sorted((it.due_at, first[it.task_id]) for it in self.entries if it.task_id in first), strict=True
        )
        caught_up = list(accumulate(arrived, max, initial=0))
        return [(it, max(0, caught_up[bisect_right(due, it.healed)] - it.healed)) for it in self.faults]
