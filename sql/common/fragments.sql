-- Pieces that statements include as {name} or {name argument}. A database overrides what differs.
-- outbox/infrastructure/databases/statements.py explains the notation.

-- name: index
-- Names the one index that a statement must use, where the planner cannot be trusted to find it.

-- name: by_id
{index outbox_task_id}

-- name: by_primary_key

-- name: named
-- The messages with these task ids. outbox/infrastructure/repositories/locks.py says why this varies.
task_id IN :ids

-- name: by_name
{by_id}

-- name: for_update
FOR UPDATE

-- name: skip_locked
FOR UPDATE SKIP LOCKED

-- name: latest
-- Reads past the transaction's snapshot, where the database allows that.

-- name: unless_duplicate
-- Where this is empty, a duplicate raises an error that leaves the transaction usable.
ON CONFLICT DO NOTHING

-- name: upsert
ON CONFLICT ({}) DO UPDATE SET

-- name: offered
excluded.{}

-- name: random
random()

-- name: bigint
{}

-- name: blocking_key
ordering_key

-- name: delete_messages
DELETE FROM local_task_message {by_id}

-- name: delete_from
DELETE FROM {}

-- name: touch
update_time = {clock}

-- name: blocker
-- An earlier row that message m must wait for. One without a destination yet may turn out to share m's.
SELECT 1 FROM local_task_message b {index outbox_blocking}
WHERE b.{blocking_key} = m.ordering_key AND b.destination IN (m.destination, '')
    AND b.position < m.position AND {blocking}

-- name: message_columns
task_id, task_name, status, destination, house_number, position, ordering_key, attempts, max_attempts,
last_error, {micros create_time}, {micros update_time}, due_at, notify_type, notify_config, headers
