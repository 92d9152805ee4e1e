-- Schedules, and their recent runs. Ticks are microseconds since 1970, as the _at columns are.

CREATE TABLE IF NOT EXISTS local_task_schedule (
    name          VARCHAR(255) PRIMARY KEY,
    every_micros  BIGINT,
    cron          TEXT,
    timezone      TEXT NOT NULL,
    start_at      BIGINT,
    calendar      TEXT,
    missed        TEXT NOT NULL,
    overlap       TEXT NOT NULL,
    sends         TEXT NOT NULL,
    digest        TEXT NOT NULL,
    next_tick     BIGINT NOT NULL,
    check_at      BIGINT,
    paused        TINYINT NOT NULL DEFAULT 0,
    problem       TEXT,
    gap_from      BIGINT,
    gap_to        BIGINT,
    last_fired_at BIGINT,
    last_outcome  TEXT,
    last_number   BIGINT NOT NULL DEFAULT 0,
    run_count     BIGINT NOT NULL DEFAULT 0,
    failure_count BIGINT NOT NULL DEFAULT 0,
    template      MEDIUMTEXT NOT NULL,
    KEY outbox_schedule_check (check_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4
  /*M! COLLATE = utf8mb4_nopad_bin */ /*!80017 COLLATE = utf8mb4_0900_bin */;

CREATE TABLE IF NOT EXISTS local_task_run (
    name       VARCHAR(255) NOT NULL,
    number     BIGINT NOT NULL,
    run_id     VARCHAR(255) NOT NULL,
    is_flow    TINYINT NOT NULL,
    triggered  TINYINT NOT NULL,
    tick       BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    outcome    TEXT NOT NULL,
    ended_at   BIGINT,
    error      TEXT,
    PRIMARY KEY (name, number)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4
  /*M! COLLATE = utf8mb4_nopad_bin */ /*!80017 COLLATE = utf8mb4_0900_bin */;
