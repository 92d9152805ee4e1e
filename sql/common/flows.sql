-- Flows. Whoever changes a step locks its flow's row first.

-- name: insert_flow
INSERT INTO local_task_flow (flow_id, name, fingerprint, role, steps, unfinished, created_at)
VALUES (:flow_id, :name, :fingerprint, :role, :steps, :steps, {now}) {unless_duplicate}

-- name: remove_flow
DELETE FROM local_task_flow WHERE flow_id = :flow_id

-- name: flow_fingerprint
SELECT fingerprint FROM local_task_flow WHERE flow_id = :flow_id {if latest}{latest}{end}

-- name: insert_steps
INSERT INTO local_task_step (task_id, flow_id, name, place, waits_for, reports, timeout, deliver_at, delay)
VALUES {each rows by ,}(:task_id, :flow_id, :name, :place, :waits_for, :reports, :timeout, :deliver_at, :delay){end}

-- name: insert_edges
INSERT INTO local_task_edge (parent_id, child_id) VALUES {each rows by ,}(:parent_id, :child_id){end}

-- name: find_steps
SELECT task_id, flow_id, reports FROM local_task_step WHERE task_id IN :ids

-- name: lock_flows
SELECT flow_id FROM local_task_flow {by_primary_key} WHERE flow_id IN :ids ORDER BY flow_id
{if wait}{for_update}{end}{if skip}{skip_locked}{end}

-- name: await_report
UPDATE local_task_message {by_name}
SET status = {after_await_report}, attempts = attempts + 1, {touch},
    due_at = {now} + (SELECT timeout FROM local_task_step s WHERE s.task_id = local_task_message.task_id)
WHERE {named} AND {may_await_report}

-- name: complete
-- A row that is still pending has been sent, though the relay has yet to say so.
UPDATE local_task_message {by_name}
SET attempts = attempts + CASE status WHEN {pending} THEN 1 ELSE 0 END,
    status = {after_complete}, due_at = NULL, {touch}
WHERE {named} AND {may_complete}

-- name: fail
UPDATE local_task_message {by_name}
SET status = {after_fail}, due_at = NULL, setbacks = setbacks + 1, last_error = :reason, {touch}
WHERE {named} AND {may_fail}

-- name: cancel
UPDATE local_task_message {by_name} SET status = {after_cancel}, due_at = NULL, {touch}
WHERE {named} AND {may_cancel}

-- name: save_results
UPDATE local_task_step {by_primary_key}
SET result = CASE task_id {each rows}WHEN :task_id THEN :result {end} END WHERE task_id IN :ids

-- name: children
SELECT child_id, count(*) FROM local_task_edge WHERE parent_id IN :ids GROUP BY child_id

-- name: count_down_steps
-- A count, because a write sees the latest row even where a read would see an old snapshot.
UPDATE local_task_step {by_primary_key} SET waits_for = waits_for - :finished WHERE task_id IN :ids

-- name: unblock
-- The house's relay releases it from there, as it does any delayed message.
UPDATE local_task_message {by_name} SET status = {after_unblock}, {touch}, due_at = (
    SELECT coalesce(deliver_at, {now} + delay) FROM local_task_step s WHERE s.task_id = local_task_message.task_id
)
WHERE {named} AND {may_unblock}
    AND 0 = (SELECT waits_for FROM local_task_step s WHERE s.task_id = local_task_message.task_id)

-- name: count_down_flows
UPDATE local_task_flow {by_primary_key}
SET finished_at = CASE WHEN unfinished = :finished THEN {now} END, unfinished = unfinished - :finished,
    cancelled = cancelled + :cancelled
WHERE flow_id IN :ids

-- name: step_ids
SELECT task_id FROM local_task_step WHERE flow_id IN :ids

-- name: flow_columns
SELECT flow_id, name, steps, unfinished, cancelled, created_at, finished_at,
    CASE WHEN unfinished = 0 THEN 0 ELSE (
        SELECT count(*) FROM local_task_step s WHERE s.flow_id = f.flow_id
            AND {dead} = (SELECT status FROM local_task_message m WHERE m.task_id = s.task_id)
    ) END
FROM local_task_flow f

-- name: get_flow
{flow_columns} WHERE flow_id = :flow_id

-- name: list_flows
{flow_columns} WHERE 1 = 1 {if name}AND name = :name{end} {if unfinished}AND unfinished > 0{end}
ORDER BY created_at DESC LIMIT :most

-- name: flow_steps
SELECT s.task_id, s.name, m.status, m.destination, m.attempts, m.last_error, s.reports, s.result
FROM local_task_step s JOIN local_task_message m ON m.task_id = s.task_id
WHERE s.flow_id = :flow_id ORDER BY s.place

-- name: flow_edges
SELECT parent_id, child_id FROM local_task_step s JOIN local_task_edge e ON e.child_id = s.task_id
WHERE s.flow_id = :flow_id

-- name: earlier_results
SELECT name, result FROM local_task_edge e JOIN local_task_step s ON s.task_id = e.parent_id
WHERE e.child_id = :task_id
