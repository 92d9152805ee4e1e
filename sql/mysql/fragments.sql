-- name: clock
UTC_TIMESTAMP(6)

-- name: now
{micros UTC_TIMESTAMP(6)}

-- name: micros
TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {})

-- name: ago
(UTC_TIMESTAMP(6) - INTERVAL {} MICROSECOND)

-- name: instant
TIMESTAMPADD(MICROSECOND, {}, '1970-01-01')

-- name: binary
-- Drivers send bytes as hex, and 8 MiB of that overflows the default packet.
FROM_BASE64({})

-- name: payload
COALESCE(parameter_bytes, CAST(parameter_json AS BINARY))

-- name: house_count
(SELECT MAX(house_number) + 1 FROM local_task_house_number)

-- name: blocking_key
blocking_key

-- name: blocking
blocking_key IS NOT NULL

-- name: index
-- A write that scans would lock, or wait for, rows that are not its own.
FORCE INDEX ({})

-- name: by_primary_key
{index PRIMARY}

-- name: named
position IN :positions

-- name: by_name
{by_primary_key}

-- name: delete_messages
DELETE local_task_message FROM local_task_message {by_id}

-- name: delete_from
DELETE {} FROM {} {by_primary_key}

-- name: latest
LOCK IN SHARE MODE

-- name: unless_duplicate

-- name: upsert
-- MySQL warns of VALUES() at each use, and MariaDB has nothing else.
/*!80019 AS offered */ ON DUPLICATE KEY UPDATE

-- name: offered
/*!80019 offered.{} */ /*M! VALUES({}) */

-- name: random
RAND()
