-- name: clock
strftime('%Y-%m-%d %H:%M:%f', 'now')

-- name: now
{micros 'now'}

-- name: micros
(CAST(round((coalesce(julianday({}), julianday('now')) - 2440587.5) * 86400000) AS INTEGER) * 1000)

-- name: ago
strftime('%Y-%m-%d %H:%M:%f', julianday('now') - {} / 86400000000.0)

-- name: instant
strftime('%Y-%m-%d %H:%M:%f', {} / 1000000.0, 'unixepoch')

-- name: binary
{}

-- name: payload
coalesce(parameter_bytes, CAST(parameter_json AS BLOB))

-- name: house_count
(SELECT max(house_number) + 1 FROM local_task_house)

-- name: blocking
-- Spelled as in the index, or SQLite will not use it.
ordering_key IS NOT NULL AND (status = 3 OR status = 4 OR status = 7 OR status = 0 AND destination = '')

-- name: in_texts
IN (SELECT value FROM json_each({}))

-- name: index
INDEXED BY {}

-- name: for_update
-- A write transaction already has the whole database.

-- name: skip_locked
