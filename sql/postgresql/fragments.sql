-- name: clock
-- now() would be the start of the caller's transaction.
statement_timestamp()

-- name: now
{micros statement_timestamp()}

-- name: micros
(extract(epoch FROM {}) * 1000000)::bigint

-- name: ago
(statement_timestamp() - {}::bigint * interval '1 microsecond')

-- name: instant
to_timestamp({}::bigint / 1000000.0)

-- name: bigint
{}::bigint

-- name: binary
decode({}, 'base64')

-- name: payload
coalesce(parameter_bytes, convert_to(parameter_json, 'UTF8'))

-- name: house_count
local_task_house_count()

-- name: blocking
ordering_key IS NOT NULL AND (status IN (3, 4, 7) OR status = 0 AND destination = '')

-- name: in_texts
-- The planner cannot see the list's length, so it keeps to the index however long the list is.
= ANY (ARRAY(SELECT json_array_elements_text({}::text::json)))
