from contextlib import closing, contextmanager

import outbox
from tests.callers.helpers import connect


class App:
    """An application on one database. Each call has a connection of its own, so any thread may make it."""

    def __init__(self, url):
        self.url = url
        self.kind = url.partition(":")[0]

    def connect(self):
        return connect(self.url)

    @contextmanager
    def transaction(self):
        with closing(self.connect()) as conn:
            yield conn
            conn.commit()

    def accept(self, *messages):
        with self.transaction() as conn:
            return outbox.accept_task_messages(conn, messages)

    def send(self, notify, *task_ids, payload="{}", **options):
        """Accept one message for each task id, in one transaction."""
        return self.accept(
            *(outbox.TaskMessage("test", notify, payload, task_id=it, **options) for it in task_ids)
        )

    def get(self, task_id):
        with self.transaction() as conn:
            return outbox.get_task_message(conn, task_id)

    def status(self, task_id):
        """The status's name, or None if there is no such row."""
        return (stored := self.get(task_id)) and str(stored.status)

    def counts(self):
        rows = self.sql("SELECT status, count(*) FROM local_task_message GROUP BY status")
        return {str(outbox.Status(status)): count for status, count in rows}

    def owners(self):
        """By house, the relay that last claimed it and has not let go."""
        return dict(self.sql("SELECT house_number, owner FROM local_task_house WHERE owner IS NOT NULL"))

    def sql(self, statement, *arguments):
        """Run and commit one statement, with `?` for each argument."""
        with self.transaction() as conn:
            cursor = conn.cursor()
            if arguments:
                cursor.execute(
                    statement if self.kind == "sqlite" else statement.replace("?", "%s"), arguments
                )
            else:
                cursor.execute(statement)
            return [tuple(row) for row in cursor.fetchall()] if cursor.description else []
