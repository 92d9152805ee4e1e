"""Delivers messages through seeded faults, and checks that none is lost, phantom, early or out of order."""

from argparse import ArgumentDefaultsHelpFormatter, ArgumentParser

from .run import SPACING, conclude, run
from .stage import DATABASES

parser = ArgumentParser(
    "python -m tests.chaos", description=__doc__, formatter_class=ArgumentDefaultsHelpFormatter
)
parser.add_argument("--database", choices=DATABASES, default="postgresql", help="which to start")
parser.add_argument("--messages", type=int, default=1_000_000, help="the least to commit")
parser.add_argument("--faults", type=int, default=200, help="how many to inject")
parser.add_argument("--seed", type=int, default=1, help="of the faults and the traffic")
parser.add_argument("--spacing", type=float, default=SPACING, help="seconds of traffic between two faults")
arguments = parser.parse_args()
if arguments.messages < 1 or arguments.faults < 0 or not arguments.spacing > 0:
    parser.error("--messages and --spacing must be above zero, and --faults not negative")


def attempt(logs):
    print(", ".join(f"{name} {value}" for name, value in vars(arguments).items()), flush=True)
    print(report := run(**vars(arguments), logs=logs))
    return not report.violations


conclude(attempt)
