-- The inbox: which task ids each consumer has seen.

CREATE TABLE local_task_inbox (
    consumer    TEXT NOT NULL,
    task_id     TEXT NOT NULL,
    received_at INTEGER NOT NULL,
    PRIMARY KEY (consumer, task_id)
) STRICT, WITHOUT ROWID;

CREATE INDEX outbox_inbox_received ON local_task_inbox (received_at);
