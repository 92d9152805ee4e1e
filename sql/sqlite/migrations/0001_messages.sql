-- Task messages, houses and relays.
-- Columns ending in _at hold microseconds since 1970. The two _time columns are text, in UTC.

CREATE TABLE local_task_migration (version INTEGER PRIMARY KEY) STRICT;

-- The payload comes last, so that reading the other columns never walks its pages.
CREATE TABLE local_task_message (
    position        INTEGER PRIMARY KEY AUTOINCREMENT,
    task_id         TEXT NOT NULL,
    task_name       TEXT NOT NULL,
    status          INTEGER NOT NULL DEFAULT 0 CHECK (status BETWEEN 0 AND 8),
    house_number    INTEGER NOT NULL,
    destination     TEXT NOT NULL DEFAULT '',
    ordering_key    TEXT,
    role            INTEGER NOT NULL DEFAULT 0,
    attempts        INTEGER NOT NULL DEFAULT 0,
    setbacks        INTEGER NOT NULL DEFAULT 0,
    max_attempts    INTEGER,
    due_at          INTEGER,
    released_at     INTEGER,
    create_time     TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP,
    update_time     TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP,
    last_error      TEXT,
    notify_type     TEXT NOT NULL,
    notify_config   TEXT NOT NULL,
    headers         TEXT,
    parameter_json  TEXT NOT NULL DEFAULT '',
    parameter_bytes BLOB
) STRICT;

CREATE UNIQUE INDEX outbox_task_id ON local_task_message (task_id);

CREATE INDEX outbox_pending ON local_task_message (destination, house_number) WHERE status = 0;

-- Rows that later messages of their key must wait for. Empty while all is well.
CREATE INDEX outbox_blocking ON local_task_message (ordering_key, destination)
    WHERE ordering_key IS NOT NULL AND (status = 3 OR status = 4 OR status = 7 OR status = 0 AND destination = '');

CREATE INDEX outbox_due ON local_task_message (house_number, due_at) WHERE due_at IS NOT NULL;

CREATE INDEX outbox_aside ON local_task_message (status)
    WHERE status = 1 OR status = 3 OR status = 4 OR status = 6 OR status = 7 OR status = 8;

CREATE INDEX outbox_finished ON local_task_message (status, update_time) WHERE status = 2 OR status = 5;

CREATE TABLE local_task_house (
    house_number INTEGER PRIMARY KEY,
    owner        TEXT,
    epoch        INTEGER NOT NULL DEFAULT 0,
    expires_at   INTEGER NOT NULL DEFAULT 0
) STRICT;

INSERT INTO local_task_house (house_number) VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);

-- A trigger, because foreign keys are off unless each connection turns them on.
CREATE TRIGGER outbox_house_exists BEFORE INSERT ON local_task_message
WHEN NEW.house_number NOT IN (SELECT house_number FROM local_task_house)
BEGIN SELECT RAISE(ABORT, 'house_number is not in local_task_house'); END;

CREATE TABLE local_task_relay (
    owner      TEXT PRIMARY KEY,
    houses     TEXT NOT NULL,
    sends_to   TEXT NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT;

CREATE TABLE local_task_pause (destination TEXT PRIMARY KEY) STRICT;

CREATE TABLE local_task_outage (
    destination TEXT PRIMARY KEY,
    reason      TEXT NOT NULL,
    began_at    INTEGER NOT NULL,
    expires_at  INTEGER NOT NULL
) STRICT;
