-- What an operator sees and repairs.

-- name: count_finished
-- In the index's order, or a planner that expects most rows to match would read them from the table.
SELECT count(*) FROM (
    SELECT 1 AS one FROM local_task_message WHERE status IN :status ORDER BY update_time LIMIT :most
) counted

-- name: count_unfinished
-- One statement, so that a row which changes status meanwhile is still counted once.
{each statuses by UNION ALL}
SELECT min(status), destination, house_number, count(*), min(released_at), {micros min(waiting_since)}
FROM (
    SELECT status, destination, house_number, released_at,
        CASE WHEN released_at IS NULL THEN create_time ELSE {clock} END AS waiting_since
    FROM local_task_message WHERE status IN :status
) unfinished GROUP BY destination, house_number
{end}

-- name: last_errors
SELECT destination, last_error FROM (
    SELECT destination, last_error,
        row_number() OVER (PARTITION BY destination ORDER BY update_time DESC) AS recency
    FROM local_task_message WHERE status IN :status
) failed WHERE recency = 1

-- name: outages
SELECT destination, reason, began_at, expires_at FROM local_task_outage

-- name: first_blocker
SELECT task_id FROM local_task_message {index outbox_blocking}
WHERE {blocking_key} = :ordering_key AND destination IN (:destination, '') AND position < :position AND {blocking}
ORDER BY position LIMIT 1

-- name: unfinished_parents
SELECT parent_id FROM local_task_edge e WHERE child_id = :task_id
    AND {delivered} <> (SELECT status FROM local_task_message m WHERE m.task_id = e.parent_id)
ORDER BY parent_id LIMIT 10

-- name: match_columns
position, task_id, status, role, destination, ordering_key

-- name: matches
-- One statement, so that a row which changes status meanwhile is still seen once.
{each statuses by UNION ALL}
SELECT {match_columns} FROM local_task_message WHERE {matching} AND position > :above AND position < :below
{end}
ORDER BY position {if newest_first}DESC{end} LIMIT :most

-- name: addressed
SELECT {match_columns}, notify_type, notify_config FROM local_task_message {by_id} WHERE task_id IN :ids

-- name: still_waiting
SELECT task_id FROM local_task_message {by_id} WHERE task_id IN :ids AND {may_unblock}

-- name: followers
SELECT {match_columns}, notify_type, notify_config FROM local_task_message {index outbox_blocking}
WHERE {blocking_key} IN :keys AND destination = :destination AND {blocking} AND {may_unhold}

-- name: retry
UPDATE local_task_message {by_id} SET status = {after_retry}, attempts = 0, due_at = NULL, {touch}
WHERE task_id IN :ids AND {may_retry}

-- name: notify_columns
SELECT task_id, notify_type, notify_config FROM local_task_message {by_id}
WHERE task_id IN :ids AND {may_cancel} {for_update}

-- name: retarget
UPDATE local_task_message {by_id}
SET notify_type = :notify_type, notify_config = :notify_config, destination = :destination, {touch}
WHERE task_id IN :ids

-- name: pause
INSERT INTO local_task_pause (destination) VALUES (:destination) {unless_duplicate}

-- name: resume
DELETE FROM local_task_pause WHERE destination = :destination
