import asyncio
from datetime import UTC, datetime, timedelta

import outbox
from outbox.domain.instants import micros
from outbox.infrastructure.databases.urls import open_database
from outbox.infrastructure.repositories.schedules import Schedules

JOB = outbox.TaskMessage("job", outbox.Handler("job"), {"n": 1})
FAILING = outbox.TaskMessage("failing", outbox.Handler("failing"), {})
# No relay of these tests has this handler, so its run stays open.
STUCK = outbox.TaskMessage("stuck", outbox.Handler("absent"), {})
SECOND, MINUTE, HOUR, DAY = (timedelta(**{unit: 1}) for unit in ("seconds", "minutes", "hours", "days"))


def ago(span):
    return datetime.now(UTC).replace(microsecond=0) - span


class Jobs:
    """An application's schedules, and the handlers that they call."""

    def __init__(self, app):
        self.app, self.tasks, self.handlers = app, [], outbox.Handlers()
        self.handlers.task("job")(self.tasks.append)

        @self.handlers.task("failing")
        def failing(task):
            raise outbox.PermanentError("no prices today")

    @property
    def ticks(self):
        return [datetime.fromisoformat(task.headers["scheduled-for"]) for task in self.tasks]

    def save(self, name, message=JOB, **options):
        with self.app.transaction() as conn:
            return outbox.save_schedule(conn, outbox.Schedule(name, message, **options))

    def delete(self, name):
        with self.app.transaction() as conn:
            return outbox.delete_schedule(conn, name)

    def drain(self, **settings):
        return asyncio.run(outbox.Relay(self.app.url, handlers=self.handlers, **settings).drain())

    def operate(self, method, *arguments):
        async def call():
            database = open_database(self.app.url)
            try:
                return await getattr(Schedules(database), method)(*arguments)
            finally:
                await database.pool.close()

        return asyncio.run(call())

    def get(self, name):
        return self.operate("get", name)

    def outcomes(self, name):
        return [run.outcome for run in reversed(self.get(name).runs)]

    def rewind(self, span):
        """As if no relay had run for this long."""
        self.app.sql(
            "UPDATE local_task_schedule SET next_tick = next_tick - ?, check_at = check_at - ?",
            *[micros(span)] * 2,
        )
