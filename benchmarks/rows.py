"""The table: what is measured, beside whom, and the target."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from benchmarks.measures import accept, drain, fan_in, idle, inspect, start_up, steady
from benchmarks.workload import Job

PEERS = {
    "txoutbox": "txoutbox",
    "pgqueuer": "PgQueuer",
    "faststream": "faststream-outbox",
    "debezium": "Debezium",
}
LABELS = PEERS | {"bare": "bare loop", "insert": "hand-written INSERT"}
PYTHON = ("txoutbox", "pgqueuer", "faststream")


@dataclass(frozen=True)
class Trial:
    measure: Callable
    contender: str
    job: Job


@dataclass(frozen=True)
class Versus:
    """Our figure should be `ratio` times as good as the best of these. With no ratio, it is only shown."""

    ratio: float | None
    trials: dict[str, Trial]


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    ours: Trial
    versus: tuple[Versus, ...] = ()
    figure: str = "rate"
    limits: dict[str, float] = field(default_factory=dict)  # the most that each of our figures may be

    @property
    def trials(self):
        return {"outbox": self.ours} | {
            label: t for group in self.versus for label, t in group.trials.items()
        }


def row(name, title, measure, job, *versus, figure="rate", **limits):
    ours = Trial(measure, "ours", job)
    return Row(name, title, ours, tuple(group(ours) for group in versus), figure, limits)


def beat(ratio, *contenders, note="", **changes):
    """Other contenders, on the same job but for the changes."""
    return lambda ours: Versus(
        ratio,
        {LABELS[name] + note: Trial(ours.measure, name, replace(ours.job, **changes)) for name in contenders},
    )


def keep(ratio, label, job):
    """Ourselves, on another job."""
    return lambda ours: Versus(ratio, {label: replace(ours, job=job)})


KAFKA = Job()
HTTP = Job("http", count=30_000)
STEADY = Job(count=0, writers=2, batch=100, seconds=10)
SLOW = Job("slow-http", count=60_000, concurrency=8)
# commit_delay makes each flush take a millisecond, as on a network disk.
SLOW_FLUSH = (
    "ALTER DATABASE {database} SET commit_delay = 1000; ALTER DATABASE {database} SET commit_siblings = 0"
)
WRITERS = Job(count=0, writers=32, seconds=6, sql=SLOW_FLUSH)
NO_BELL = replace(WRITERS, sql=f"{SLOW_FLUSH}; ALTER TABLE local_task_message DISABLE TRIGGER USER")
DELIVERED = Job(ballast="delivered", ballast_rows=10_000_000)
VIEWS = {"status": "`outbox status`", "list": "`outbox list`", "page": "The slowest dashboard page"}
CLEAN = keep(0.8, "clean table", KAFKA)
# Each caller's database, and the peers that can write through the same driver.
CALLERS = {
    "psycopg": ("postgresql", "pgqueuer"),
    "psycopg-async": ("postgresql", "pgqueuer"),
    "psycopg2": ("postgresql",),
    "asyncpg": ("postgresql", "txoutbox", "pgqueuer"),
    "sqlite3": ("sqlite", "txoutbox"),
    "pymysql": ("mysql",),
    "mysqlclient": ("mysql",),
    "sqlalchemy": ("postgresql",),
    "sqlalchemy-async": ("postgresql", "faststream"),
    "django": ("postgresql",),
}

# fmt: off
ROWS = [
    row("kafka", "PostgreSQL to Kafka, status kept", drain, KAFKA,
        beat(3, "txoutbox", "pgqueuer"), beat(2, "debezium"), memory=200),
    row("delete", "PostgreSQL to Kafka, deleting on delivery", drain, Job(deletes=True),
        beat(5, *PYTHON)),
    row("http", "PostgreSQL to nginx", drain, HTTP,
        beat(6, *PYTHON, note=" + httpx"), beat(1, *PYTHON, note=" + aiohttp", client="aiohttp"), memory=200),
    row("ordered.keys", "Ordered, 10,000 keys", drain, Job(keys=10_000),
        beat(2.5, "txoutbox", "debezium")),
    row("ordered.hot", "Ordered, one hot key", drain, Job(keys=1),
        beat(2, "txoutbox", "debezium")),
    *(row(f"payload.{name}", f"Payloads of {name}", drain, Job(count=count, size=size),
          beat(None, "txoutbox", "pgqueuer"))
      for name, count, size in [("100B", 300_000, 100), ("10kB", 24_000, 10_000), ("1MB", 300, 1_000_000)]),

    *(row(f"database.{database}", f"{title} to Kafka", drain, Job(database=database, count=90_000),
          keep(20 / 70, "PostgreSQL", KAFKA))
      for database, title in {"mysql": "MariaDB", "sqlite": "SQLite"}.items()),
    row("notifier.kafka", "Kafka notifier", drain, KAFKA, beat(0.8, "bare")),
    Row("notifier.alone", "Kafka notifier with no database", Trial(drain, "bare", Job(client="notifier")),
        (Versus(0.8, {LABELS["bare"]: Trial(drain, "bare", KAFKA)}),)),
    row("notifier.rabbitmq", "RabbitMQ notifier", drain, Job("rabbitmq", count=15_000),
        beat(0.8, "bare"), beat(1, *PYTHON)),
    row("notifier.rocketmq", "RocketMQ notifier", drain, Job("rocketmq", count=4_500), beat(0.8, "bare")),
    row("notifier.http", "HTTP notifier", drain, HTTP, beat(None, "bare", client="pyqwest")),
    row("notifier.handler", "Handler notifier", drain, Job("handler", count=90_000), beat(None, "bare")),
    *(row(f"accept.{caller}.{figure}", f"Accept {title}, {caller}", accept,
          Job(database=database, count=0, caller=caller, seconds=0.8),
          beat(0.8, "insert"), *([beat(1, *peers)] if peers else []), figure=figure)
      for caller, (database, *peers) in CALLERS.items()
      for figure, title in {"single": "one a transaction", "bulk": "1,000 a transaction"}.items()),

    row("latency.idle", "Commit to Kafka when idle, p50", steady, Job(count=0, rate=10, seconds=5),
        beat(1, *PEERS), figure="p50"),
    row("latency.busy", "Commit to Kafka at 2,000 msg/s, p99", steady,
        Job(count=0, rate=2000, batch=10, seconds=6), beat(2, *PEERS), figure="p99"),
    row("time.parked", "Drain beside a million messages due next year", drain,
        Job(ballast="delayed", ballast_rows=1_000_000), keep(0.9, "clean table", KAFKA)),
    row("time.due", "Lateness of 10,000 messages due over a minute, p99", steady,
        Job(count=0, rate=167, seconds=60, delayed=True), figure="p99", p99=100, early=0),
    row("time.schedules", "Idle relay with 10,000 schedules", idle,
        Job(count=0, schedules=10_000, seconds=10), figure="cpu", cpu=2),
    row("time.flow", "Flow with a 10,000-step fan-in", fan_in, Job("handler", count=10_000),
        keep(0.8, "1,000 steps", Job("handler", count=1000))),

    row("sustained.long", "Writers and relay for 5 minutes, with retention", steady,
        replace(STEADY, seconds=300, retention=10), lag_growth=1000, size_growth=25),
    row("sustained.peers", "Writers and relay for a minute, with retention", steady,
        replace(STEADY, seconds=60, retention=10), beat(1, *PYTHON)),
    row("writers", "32 writers with a 1 ms flush, relay running", steady, WRITERS,
        keep(0.9, "no wake-up", NO_BELL), figure="written"),
    row("beside.dead", "Drain beside a million rows for a dead destination", drain,
        Job(ballast="dead", ballast_rows=1_000_000), CLEAN),
    row("beside.destinations", "Drain over 10,000 destinations", drain, replace(HTTP, destinations=10_000),
        keep(0.8, "one destination", HTTP)),
    row("snapshot", "Steady traffic under an old snapshot, after a million deliveries", steady,
        replace(STEADY, ballast="invisible", ballast_rows=1_000_000), keep(0.5, "clean table", STEADY)),
    *(row(f"relays.{count}", f"{count} relays against a 20 ms endpoint", drain, replace(SLOW, relays=count),
          keep(0.8 * count, "one relay", SLOW))
      for count in (2, 5, 10)),
    row("memory.backlog", "Memory with a backlog of 5 million", drain, Job(count=3_750_000),
        figure="memory", memory=300),
    row("memory.payloads", "Memory with 8 MiB payloads", drain, Job(count=45, size=8 * 2**20),
        figure="memory", memory=300),
    row("idle", "Idle relay", idle, Job(count=0, seconds=10), figure="cpu", cpu=1),
    row("watched", "Drain with an open dashboard and metrics", drain, Job(watched=True),
        keep(0.95, "unwatched", KAFKA)),
    row("big.drain", "Drain beside 10 million delivered rows", drain, DELIVERED, CLEAN),
    *(row(f"big.{figure}", f"{title} with 10 million rows, 40,000 pending", inspect,
          replace(DELIVERED, count=30_000), figure=figure, **{figure: 1000})
      for figure, title in VIEWS.items()),
    row("big.backlog", "`outbox status` with 10 million rows, 400,000 pending", inspect, DELIVERED,
        figure="status", status=1000),
    row("start.import", "`import outbox`", start_up, Job(count=0), figure="imported"),
    row("start.help", "`outbox --help`", start_up, Job(count=0), figure="help"),
]
# fmt: on
