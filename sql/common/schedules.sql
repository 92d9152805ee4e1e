-- Schedules and their runs. Whoever changes either locks the schedule's row first.

-- name: schedule_columns
-- In the order of ScheduleState's fields.
SELECT name, every_micros, cron, timezone, start_at, calendar, sends, digest, missed, overlap, next_tick,
    check_at, paused, problem, gap_from, gap_to, last_fired_at, last_outcome, last_number, run_count,
    failure_count
FROM local_task_schedule

-- name: get_schedule
{schedule_columns} WHERE name = :name {if latest}{latest}{end}{if locked}{for_update}{end}

-- name: list_schedules
{schedule_columns} ORDER BY name LIMIT :most

-- name: first_schedule_check
SELECT check_at - {now} FROM local_task_schedule {index outbox_schedule_check}
WHERE check_at IS NOT NULL ORDER BY check_at LIMIT 1

-- name: take_due_schedules
{schedule_columns} {index outbox_schedule_check} WHERE check_at <= :now ORDER BY check_at LIMIT :most {skip_locked}

-- name: take_named_schedules
{schedule_columns} {by_primary_key} WHERE name IN :names {skip_locked}

-- name: schedule_template
SELECT template FROM local_task_schedule WHERE name = :name

-- name: insert_schedule
INSERT INTO local_task_schedule (
    name, every_micros, cron, timezone, start_at, calendar, sends, digest, missed, overlap, next_tick,
    check_at, template
) VALUES (
    :name, :every, :cron, :timezone, :start_at, :calendar, :sends, :digest, :missed, :overlap, :next_tick,
    :check_at, :template
) {unless_duplicate}

-- name: update_schedule
UPDATE local_task_schedule SET
    {if template}
        template = :template, every_micros = :every, cron = :cron, timezone = :timezone, start_at = :start_at,
        calendar = :calendar, sends = :sends, digest = :digest, missed = :missed, overlap = :overlap,
    {end}
    next_tick = :next_tick, check_at = :check_at, paused = :paused, problem = :problem, gap_from = :gap_from,
    gap_to = :gap_to, last_fired_at = :last_fired_at, last_outcome = :last_outcome,
    last_number = :last_number, run_count = :run_count, failure_count = :failure_count
WHERE name = :name

-- name: remove_schedule
DELETE FROM local_task_schedule WHERE name = :name

-- name: select_open_runs
SELECT number, run_id, is_flow, triggered, started_at FROM local_task_run WHERE name = :name AND ended_at IS NULL

-- name: open_runs
{select_open_runs} ORDER BY number

-- name: remove_run
{select_open_runs} AND number = :number {latest};

DELETE FROM local_task_run WHERE name = :name AND number = :number

-- name: run_numbers
SELECT number FROM local_task_run WHERE name = :name

-- name: recent_runs
SELECT run_id, is_flow, triggered, tick, started_at, outcome, ended_at, error FROM local_task_run
WHERE name = :name {if number}AND number = :number{end} ORDER BY number DESC

-- name: insert_run
INSERT INTO local_task_run (name, number, run_id, is_flow, triggered, tick, started_at, outcome, ended_at, error)
VALUES (:name, :number, :run_id, :is_flow, :triggered, :tick, :started_at, :outcome, :ended_at, :error);

{if forget}{delete_from local_task_run} WHERE name = :name AND number <= :forget AND ended_at IS NOT NULL{end}

-- name: end_run
UPDATE local_task_run SET outcome = :outcome, ended_at = :at, error = :error
WHERE name = :name AND number = :number

-- name: message_run_state
SELECT status, {micros update_time}, last_error FROM local_task_message WHERE task_id = :run_id

-- name: flow_run_state
-- In the words of a message's status.
SELECT CASE WHEN unfinished > 0 THEN {pending} WHEN cancelled > 0 THEN {cancelled} ELSE {delivered} END,
    finished_at, NULL
FROM local_task_flow WHERE flow_id = :run_id

-- name: first_dead_step
SELECT s.name, {micros m.update_time}, m.last_error
FROM local_task_step s JOIN local_task_message m ON m.task_id = s.task_id
WHERE s.flow_id = :run_id AND m.status + 0 = {dead} ORDER BY s.place LIMIT 1

-- name: schedules_with_ended_runs
SELECT DISTINCT name FROM local_task_run r WHERE name IN :names AND ended_at IS NULL AND (
    (SELECT status FROM local_task_message m WHERE m.task_id = r.run_id) IN ({delivered}, {dead}, {cancelled})
    OR (SELECT unfinished FROM local_task_flow f WHERE f.flow_id = r.run_id) = 0
)

-- name: let_message_go
-- Its update_time stays, as retention counts from there.
UPDATE local_task_message {by_name} SET role = {plain} WHERE {named}

-- name: let_flow_go
UPDATE local_task_flow SET role = {plain} WHERE flow_id = :run_id
