"""Measures outbox beside its peers, on throwaway servers unless you name your own."""

import argparse
import platform
import signal
import sys
import time
import traceback
from importlib.metadata import version
from pathlib import Path

from benchmarks import report
from benchmarks.rig import Failure, Rig
from benchmarks.rows import ROWS

HEADLINE = ["kafka", "http"]


def parse():
    groups = dict.fromkeys(row.name.removesuffix(".single").removesuffix(".bulk") for row in ROWS)
    epilog = f"Rows: {', '.join(groups)}. The part before a dot selects all under it."
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, epilog=epilog)
    add = parser.add_argument
    add("rows", nargs="*", default=HEADLINE, metavar="ROW", help="default: kafka http. Or `all`, or `report`")
    add("--runs", type=int, default=3, help="interleaved runs of each contender (3)")
    add("--scale", type=float, default=1, help="multiplies sizes and durations (1)")
    add("--cap", type=float, default=4, metavar="SECONDS", help="for which a slow contender is timed (4)")
    add("--only", action="append", metavar="CONTENDER", help="such as ours; keeps the others' saved results")
    add(
        "--database", action="append", default=[], metavar="URL", help="a PostgreSQL or MySQL server of yours"
    )
    add("--kafka", metavar="HOST:PORT", help="a broker of yours")
    add("--rabbitmq", metavar="URL", help="a broker of yours")
    add("--results", type=Path, default=report.RESULTS, metavar="FILE", help="where results accumulate")
    add("--chart", type=Path, default=report.CHART, metavar="FILE", help="where `report` draws")
    options = parser.parse_args()
    if min(options.runs, options.scale, options.cap) <= 0:
        parser.error("--runs, --scale and --cap must be above zero")
    if not all(url.startswith(("postgres://", "postgresql://", "mysql://")) for url in options.database):
        parser.error("--database must start with postgresql:// or mysql://")
    contenders = {trial.contender for row in ROWS for trial in row.trials.values()}
    if not contenders.issuperset(options.only or ()):
        parser.error(f"--only takes one of: {', '.join(sorted(contenders))}")
    for name in options.rows:
        if options.rows != ["report"] and not select([name]):
            parser.error(f"there is no row named {name!r}. {epilog}")
    return options


def select(names):
    return [
        row for row in ROWS if any(name == "all" or f"{row.name}.".startswith(f"{name}.") for name in names)
    ]


def attempt(rig, trial):
    try:
        return trial.measure(rig, trial.contender, trial.job.scaled(rig.options.scale))
    except Failure as failure:
        return {"error": str(failure)}
    except Exception as error:  # the other trials are still worth their time
        traceback.print_exc()
        return {"error": type(error).__name__}


def run(options, rows, results):
    """Returns whether every trial succeeded. Rows that share a trial share its runs."""
    uses = {}
    for row in rows:
        for label, trial in row.trials.items():
            if not options.only or trial.contender in options.only:
                uses.setdefault(trial, []).append((row, label))
    runs = {trial: [] for trial in uses}
    with Rig(options) as rig:
        rig.versions |= {"Python": platform.python_version(), "outbox": version("local-task-message")}
        for turn in range(options.runs):
            for trial, users in uses.items():
                began = time.monotonic()
                runs[trial].append(attempt(rig, trial))
                for row, label in users:
                    if results.get(row.name, {}).get("scale") != options.scale:
                        results[row.name] = {"scale": options.scale, "runs": {}, "versions": {}}
                    results[row.name]["runs"][label] = runs[trial]
                    results[row.name]["versions"] |= rig.versions
                    results[row.name]["machine"] = report.machine()
                    outcome = report.cell(runs[trial][-1:], row.figure).replace(" (one run)", "")
                    took = time.monotonic() - began
                    print(f"run {turn + 1}  {row.name}  {label}: {outcome}  [{took:.0f} s]", file=sys.stderr)
                report.save(options.results, results)
    return not any("error" in figures for done in runs.values() for figures in done)


def main():
    options = parse()
    results = report.load(options.results)
    if options.rows == ["report"]:
        if not results:
            sys.exit("Nothing has been measured yet: run `make bench` first.")
        print(report.table(results))
        options.chart.write_text(report.chart(results))
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that what was created is removed
    rows = select(options.rows)
    succeeded = run(options, rows, results)
    print(report.table({row.name: results[row.name] for row in rows if row.name in results}))
    sys.exit(0 if succeeded else 1)


if __name__ == "__main__":
    main()
