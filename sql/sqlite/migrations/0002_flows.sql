-- Flows: which messages wait for which.

CREATE TABLE local_task_flow (
    flow_id     TEXT PRIMARY KEY,
    name        TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    role        INTEGER NOT NULL,
    steps       INTEGER NOT NULL,
    unfinished  INTEGER NOT NULL,
    cancelled   INTEGER NOT NULL DEFAULT 0,
    created_at  INTEGER NOT NULL,
    finished_at INTEGER
) STRICT;

CREATE INDEX outbox_flow_created ON local_task_flow (created_at);

CREATE INDEX outbox_flow_finished ON local_task_flow (finished_at) WHERE finished_at IS NOT NULL;

CREATE TABLE local_task_step (
    task_id    TEXT PRIMARY KEY,
    flow_id    TEXT NOT NULL,
    name       TEXT NOT NULL,
    place      INTEGER NOT NULL,
    waits_for  INTEGER NOT NULL,
    reports    INTEGER NOT NULL,
    timeout    INTEGER,
    deliver_at INTEGER,
    delay      INTEGER NOT NULL,
    result     TEXT
) STRICT;

CREATE INDEX outbox_step_flow ON local_task_step (flow_id);

CREATE TABLE local_task_edge (
    parent_id TEXT NOT NULL,
    child_id  TEXT NOT NULL,
    PRIMARY KEY (parent_id, child_id)
) STRICT, WITHOUT ROWID;

CREATE INDEX outbox_edge_child ON local_task_edge (child_id);
