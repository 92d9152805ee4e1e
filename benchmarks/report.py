"""The saved results, as a Markdown table and a chart."""

import json
import os
import platform
import re
from html import escape
from pathlib import Path
from statistics import median

import psutil

from benchmarks.rig import CACHE, ROOT
from benchmarks.rows import LABELS, PEERS, ROWS
from benchmarks.workload import PRODUCER

RESULTS = CACHE / "results.json"
CHART = ROOT / "docs" / "benchmarks.svg"
RATES = ("rate", "written", "single", "bulk")  # more is better; of every other figure, less
UNITS = dict.fromkeys(RATES, "/s") | {"memory": " MB", "cpu": "% of a core", "size_growth": "%", "early": ""}
NAMES = {"lag_growth": "lag growth", "size_growth": "database growth", "early": "sent early"}


def load(path):
    return json.loads(path.read_text()) if path.exists() else {}


def save(path, results):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(results, indent=1))


def machine():
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    cores = f"{os.process_cpu_count()} {model[1] if model else platform.machine()} cores"
    memory = f"{psutil.virtual_memory().total / 2**30:.0f} GiB"
    return f"{cores}, {memory}, {platform.freedesktop_os_release()['PRETTY_NAME']}"


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.3g}"


def quantity(value, figure):
    return number(value) + UNITS.get(figure, " ms")


def middle(runs, figure):
    """The median, or None unless every run succeeded."""
    return median(run[figure] for run in runs) if runs and all(figure in run for run in runs) else None


def cell(runs, figure):
    if (value := middle(runs, figure)) is None:
        return next((f"failed: {run['error']}" for run in runs if "error" in run), "not run")
    values = [run[figure] for run in runs]
    spread = f" ({number(min(values))} to {number(max(values))})" if len(runs) > 1 else " (one run)"
    return quantity(value, figure) + spread + (" †" if any(run.get("capped") for run in runs) else "")


def judge(row, runs):
    """Yields, for each target: who we are beside, the ratio, the target, and whether it is met."""
    ours = middle(runs["outbox"], row.figure)
    for group in row.versus:
        others = [middle(runs[label], row.figure) for label in group.trials]
        shown = "<br>".join(f"{label} {cell(runs[label], row.figure)}" for label in group.trials)
        target = f"{group.ratio:.2g}x" if group.ratio else ""
        if ours is None or None in others:
            yield shown, "", target, "unknown"
            continue
        ratio = ours / max(others) if row.figure in RATES else min(others) / ours
        yield shown, f"{ratio:.2f}x", target, verdict(ratio >= group.ratio) if group.ratio else ""
    for figure, limit in row.limits.items():
        values = [run.get(figure) for run in runs["outbox"]]
        shown = (
            "" if figure == row.figure else f"our {NAMES.get(figure, figure)} {cell(runs['outbox'], figure)}"
        )
        met = "unknown" if ours is None else verdict((median if limit else max)(values) <= limit)
        yield shown, "", f"at most {quantity(limit, figure)}", met


def verdict(met):
    return "yes" if met else "**no**"


def measured(results):
    for row in ROWS:
        if result := results.get(row.name):
            shrunk = "" if result["scale"] == 1 else f" (at {result['scale']:g} of its size)"
            yield row, row.title + shrunk, {label: result["runs"].get(label, []) for label in row.trials}


def table(results):
    lines = ["| row | work | outbox | beside | ratio | target | met |", "| --- " * 7 + "|"]
    for row, title, runs in measured(results):
        lead = [f"`{row.name}`", title, cell(runs["outbox"], row.figure)]
        for rest in list(judge(row, runs)) or [[""] * 4]:
            lines.append(f"| {' | '.join([*lead, *rest])} |")
            lead = [""] * 3
    versions = {name: version for result in results.values() for name, version in result["versions"].items()}
    producer = ", ".join(f"`{name}={value}`" for name, value in PRODUCER.items())
    return "\n".join(
        [
            *lines,
            "",
            "Each figure is a median, with the lowest and highest run. A ratio is to the best beside it,",
            "and over 1 is in our favour. † Too slow to finish: rated on the part that it delivered.",
            "A drain is timed at the destination, after a warm-up a third as large again. A slow Python",
            "contender's warm-up ends after 4 s. The 2,000 msg/s come in transactions of 10.",
            "",
            f"Hardware: {'; '.join(sorted({result['machine'] for result in results.values()}))}.",
            f"Versions: {', '.join(f'{name} {version}' for name, version in sorted(versions.items()))}.",
            f"Every Kafka producer has {producer}.",
            "",
            *settings(results),
        ]
    )


def settings(results):
    uses = {}
    for row, _, runs in measured(results):
        for label, trial in row.trials.items():
            if run := next((run for run in runs[label] if "settings" in run), None):
                stated = ", ".join(f"{name}={value}" for name, value in run["settings"].items()) or "defaults"
                rows = uses.setdefault((LABELS.get(trial.contender, "outbox"), stated), {})
                rows[f"`{row.name}`"] = run.get("memory")
    yield "| contender | settings | rows | peak memory |"
    yield "| --- " * 4 + "|"
    for (label, stated), rows in sorted(uses.items()):
        yield f"| {label} | {stated} | {', '.join(rows)} | {quantity(max(rows.values()), 'memory')} |"


STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 } .title { font-weight: 600; font-size: 14px }
.page { fill: #ffffff } .ours { fill: #0969da } .other { fill: #8c959f }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117 } .ours { fill: #4493f8 } .other { fill: #6e7681 }
}"""


def chart(results):
    """A panel of bars for each row that relays beside a peer, each on its own scale from zero."""
    shapes, y = [], 0
    for row, title, runs in measured(results):
        rivals = {label for label, trial in row.trials.items() if trial.contender in PEERS}
        values = {
            label: middle(runs[label], row.figure) for label in row.trials if label in {"outbox", *rivals}
        }
        values = {label: value for label, value in values.items() if value}
        if len(values) < 2 or row.name.startswith("accept"):
            continue
        better = "more" if row.figure in RATES else "less"
        y += 36
        shapes.append(f'<text class="title" x="16" y="{y}">{escape(title)}: {better} is better</text>')
        for label, value in sorted(values.items(), key=lambda item: item[1], reverse=row.figure in RATES):
            y += 22
            width = max(1, round(430 * value / max(values.values())))
            kind = "ours" if label == "outbox" else "other"
            shapes += [
                f'<text x="212" y="{y}" text-anchor="end">{escape(label)}</text>',
                f'<rect class="{kind}" x="220" y="{y - 13}" width="{width}" height="16" rx="2"/>',
                f'<text x="{228 + width}" y="{y}">{quantity(value, row.figure)}</text>',
            ]
    size = f'width="760" height="{y + 24}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 760 {y + 24}" role="img">',
            f"<title>outbox beside its peers</title><style>{STYLE}</style>",
            f'<rect class="page" {size} rx="6"/>',
            *shapes,
            "</svg>\n",
        ]
    )
