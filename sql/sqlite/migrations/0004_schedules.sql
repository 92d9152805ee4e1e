-- Schedules, and their recent runs. Ticks are microseconds since 1970, as the _at columns are.

CREATE TABLE local_task_schedule (
    name          TEXT PRIMARY KEY,
    every_micros  INTEGER,
    cron          TEXT,
    timezone      TEXT NOT NULL,
    start_at      INTEGER,
    calendar      TEXT,
    missed        TEXT NOT NULL,
    overlap       TEXT NOT NULL,
    sends         TEXT NOT NULL,
    digest        TEXT NOT NULL,
    next_tick     INTEGER NOT NULL,
    check_at      INTEGER,
    paused        INTEGER NOT NULL DEFAULT 0,
    problem       TEXT,
    gap_from      INTEGER,
    gap_to        INTEGER,
    last_fired_at INTEGER,
    last_outcome  TEXT,
    last_number   INTEGER NOT NULL DEFAULT 0,
    run_count     INTEGER NOT NULL DEFAULT 0,
    failure_count INTEGER NOT NULL DEFAULT 0,
    template      TEXT NOT NULL
) STRICT;

CREATE INDEX outbox_schedule_check ON local_task_schedule (check_at);

CREATE TABLE local_task_run (
    name       TEXT NOT NULL,
    number     INTEGER NOT NULL,
    run_id     TEXT NOT NULL,
    is_flow    INTEGER NOT NULL,
    triggered  INTEGER NOT NULL,
    tick       INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    outcome    TEXT NOT NULL,
    ended_at   INTEGER,
    error      TEXT,
    PRIMARY KEY (name, number)
) STRICT;
