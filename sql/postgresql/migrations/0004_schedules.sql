-- Schedules, and their recent runs. Ticks are microseconds since 1970, as the _at columns are.

CREATE TABLE public.local_task_schedule (
    name          varchar(255) COLLATE "C" PRIMARY KEY,
    every_micros  bigint,
    cron          text,
    timezone      text NOT NULL,
    start_at      bigint,
    calendar      text,
    missed        text NOT NULL,
    overlap       text NOT NULL,
    sends         text NOT NULL,
    digest        text NOT NULL,
    next_tick     bigint NOT NULL,
    check_at      bigint,
    paused        smallint NOT NULL DEFAULT 0,
    problem       text,
    gap_from      bigint,
    gap_to        bigint,
    last_fired_at bigint,
    last_outcome  text,
    last_number   bigint NOT NULL DEFAULT 0,
    run_count     bigint NOT NULL DEFAULT 0,
    failure_count bigint NOT NULL DEFAULT 0,
    template      text NOT NULL
);

CREATE INDEX outbox_schedule_check ON public.local_task_schedule (check_at);

CREATE TABLE public.local_task_run (
    name       varchar(255) COLLATE "C" NOT NULL,
    number     bigint NOT NULL,
    run_id     varchar(255) COLLATE "C" NOT NULL,
    is_flow    smallint NOT NULL,
    triggered  smallint NOT NULL,
    tick       bigint NOT NULL,
    started_at bigint NOT NULL,
    outcome    text NOT NULL,
    ended_at   bigint,
    error      text,
    PRIMARY KEY (name, number)
);
