-- name: destinations
-- One stride, repeats included. Nothing can force a loose index scan, and stale statistics lose it.
SELECT destination FROM local_task_message {index outbox_pending}
WHERE status = {pending} AND destination >= :start ORDER BY destination LIMIT :stride

-- name: line_by_line
-- The index gives this order. Asked for it, MariaDB sorts the whole line.

-- name: next_due
SELECT MIN(due_at) - {now} FROM (
    {each house_rows by UNION ALL}
    SELECT MIN(due_at) AS due_at FROM local_task_message WHERE house_number = :house_number
    {end}
) earliest

-- name: draw_positions
-- Only an INSERT draws from AUTO_INCREMENT. Nobody else sees these rows.
INSERT INTO local_task_message (
    task_id, task_name, notify_type, notify_config, parameter_json, status, house_number, create_time, update_time
) VALUES {each placeholders by ,}(:task_id, '', '', '', '', {cancelled}, 0, {clock}, {clock}){end};

SELECT position FROM local_task_message {by_id} WHERE task_id IN ({each placeholders by ,}:task_id{end});

{delete_messages} WHERE task_id IN ({each placeholders by ,}:task_id{end})

-- name: due
-- A caller locks a row's task id first. The join skips such a row, which the release would deadlock on.
SELECT m.task_id, m.status, m.ordering_key FROM local_task_message m {index outbox_due}
STRAIGHT_JOIN local_task_message named {by_id} ON named.task_id = m.task_id
WHERE m.house_number IN :houses AND m.due_at <= {now}
ORDER BY m.house_number, m.due_at, m.position LIMIT :most {skip_locked}

-- name: acknowledge_by_deleting
-- By task id, to take its locks in the same order as a caller that accepts a duplicate.
{delete_messages} WHERE task_id IN :ids AND {sent} AND {may_acknowledge}
