-- Finding pending rows, and writing what became of them.

-- name: destinations
-- A skip scan: one index probe for each destination, however long its backlog.
WITH RECURSIVE found (destination) AS (
    SELECT (SELECT min(destination) FROM local_task_message {index outbox_pending}
            WHERE status = {pending} AND destination >= :start)
    UNION ALL
    SELECT (SELECT min(destination) FROM local_task_message {index outbox_pending}
            WHERE status = {pending} AND destination > found.destination)
    FROM found WHERE destination IS NOT NULL
)
SELECT destination FROM found WHERE destination IS NOT NULL LIMIT :most

-- name: scan
-- One statement, so that the rows and what blocks them come from one snapshot.
{each lines by UNION ALL}
SELECT * FROM (
    SELECT destination, position, house_number, task_id, task_name, notify_type, notify_config,
        ordering_key, headers, CASE WHEN length({payload}) <= :inline_bytes THEN {payload} END AS payload,
        length({payload}) AS payload_bytes, attempts, max_attempts, setbacks, role,
        CASE WHEN ordering_key IS NULL THEN 0 ELSE EXISTS ({blocker}) END AS blocked
    FROM local_task_message m {index outbox_pending}
    WHERE status = {pending} AND destination = :destination AND house_number = :house_number
        AND position > :after
        {if known}AND NOT (position IN :known){end}
        {if ordering_key}AND ordering_key = :ordering_key{end}
        {if skip}AND (ordering_key IS NULL OR NOT (ordering_key IN :skip)){end}
    ORDER BY position LIMIT :most
) line
{end}

-- name: load_payloads
SELECT task_id, {payload} FROM local_task_message {by_id} WHERE task_id IN :ids

-- name: survey
-- For probing: the first and last position of a few of a destination's notify configs.
SELECT min(position), max(position) FROM local_task_message {index outbox_pending}
WHERE status = {pending} AND destination = :destination AND house_number IN :houses
GROUP BY notify_config ORDER BY {if newest}max(position) DESC,{end} {random} LIMIT :most

-- name: unstamped
SELECT task_id, position, task_name, notify_type, notify_config, ordering_key, house_number, {house_count}
FROM local_task_message {index outbox_pending}
WHERE status = {pending} AND destination = '' AND house_number IN :houses
ORDER BY house_number, position LIMIT :most

-- name: stamp
UPDATE local_task_message {by_id} SET destination = :destination, house_number = :house_number
WHERE task_id IN :ids AND length(destination) = 0

-- name: hold
UPDATE local_task_message {by_id} SET status = {after_hold}, {touch} WHERE task_id IN :ids AND {may_hold}

-- name: sent
-- The rows that a relay read, and not later ones that took their task ids after a purge.
position IN :positions

-- name: acknowledge
UPDATE local_task_message {by_primary_key} SET status = {after_acknowledge}, attempts = attempts + 1, {touch}
WHERE {sent} AND {may_acknowledge}

-- name: acknowledge_by_deleting
{delete_from local_task_message} WHERE {sent} AND {may_acknowledge}

-- name: back_off
UPDATE local_task_message {by_primary_key}
SET status = {after_back_off}, attempts = :attempts, setbacks = setbacks + 1, last_error = :reason,
    due_at = {now} + :wait, {touch}
WHERE {sent} AND {may_back_off} AND attempts = :attempts_before AND destination = :destination

-- name: give_up
UPDATE local_task_message {by_primary_key}
SET status = {after_give_up}, attempts = :attempts, setbacks = setbacks + 1, last_error = :reason, {touch}
WHERE {sent} AND {may_give_up} AND attempts = :attempts_before AND destination = :destination

-- name: reject
UPDATE local_task_message {by_primary_key}
SET status = {after_give_up}, setbacks = setbacks + 1, last_error = :reason, {touch}
WHERE {sent} AND {may_give_up}

-- name: line_by_line
ORDER BY ordering_key, destination, position

-- name: first_held
{in_index_order};

SELECT task_id, position FROM local_task_message {index outbox_blocking}
WHERE {blocking_key} IN :keys AND destination = :destination AND {blocking} AND {may_unhold}
{line_by_line} LIMIT :most {skip_locked}

-- name: unhold
-- Always safe: the scan holds a row again if something still blocks it.
UPDATE local_task_message {by_name} SET status = {after_unhold}, {touch} WHERE {named} AND {may_unhold}

-- name: blocking_page
{in_index_order};

SELECT ordering_key, destination, task_id, {may_unhold} AND house_number IN :houses
FROM local_task_message {index outbox_blocking}
WHERE {blocking} AND {blocking_key} >= :ordering_key
    AND ({blocking_key} > :ordering_key OR destination > :destination)
ORDER BY {blocking_key}, destination, position LIMIT :most

-- name: unblocked_keys
SELECT destination, ordering_key FROM local_task_message m {by_id}
WHERE task_id IN :ids AND NOT EXISTS ({blocker})

-- name: next_due
SELECT min((
    SELECT min(due_at) FROM local_task_message m {index outbox_due}
    WHERE m.house_number = h.house_number AND due_at IS NOT NULL
)) - {now}
FROM local_task_house h WHERE h.house_number IN :houses

-- name: in_index_order
-- For the rest of the transaction, where stale statistics would have every matching row read and sorted.

-- name: due
-- A locked row is being cancelled, rescheduled or reported on: its transaction decides.
{in_index_order};

SELECT task_id, status, ordering_key FROM local_task_message {index outbox_due}
WHERE house_number IN :houses AND due_at <= {now}
ORDER BY house_number, due_at, position LIMIT :most {skip_locked}

-- name: come_back
UPDATE local_task_message {by_id} SET status = {after_come_back}, due_at = NULL, {touch}
WHERE task_id IN :ids AND {may_come_back}

-- name: release
-- A keyed row takes a new position, at the end of its key's line.
UPDATE local_task_message {by_id} SET status = {after_release}, due_at = NULL, released_at = {now}, {touch}
{if drawn}, position = CASE task_id {each drawn}WHEN :task_id THEN {bigint :position} {end} ELSE position END{end}
WHERE task_id IN :ids AND {may_release}

-- name: time_out
UPDATE local_task_message {by_id}
SET status = {after_time_out}, due_at = NULL, setbacks = setbacks + 1, last_error = :reason, {touch}
WHERE task_id IN :ids AND {may_time_out}

-- name: any_message
SELECT 1 FROM local_task_message WHERE status IN :status AND house_number IN :houses LIMIT 1

-- name: report_outages
INSERT INTO local_task_outage (destination, reason, began_at, expires_at)
VALUES {each outages by ,}(:destination, :reason, {now} - {bigint :age}, {now} + {bigint :lifetime}){end}
{upsert destination} reason = {offered reason}, began_at = {offered began_at}, expires_at = {offered expires_at}

-- name: end_outages
DELETE FROM local_task_outage WHERE destination IN :destinations
