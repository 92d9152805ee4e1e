-- The relay's side of the bell. `local_task_ring` is the writers' side.

-- name: bell_is_safe
-- A pooler hands out its own process ids, and would leave our lock and LISTEN on a shared connection.
-- A transaction that has rung cannot be prepared.
SELECT pg_backend_pid() = :backend_pid AND current_setting('max_prepared_transactions') = '0'

-- name: arm_bell
-- A house fails while a writer is committing to it. The time-out frees writers from a frozen relay's locks.
SELECT bool_and(pg_try_advisory_lock(1869968504, house::integer)), set_config('idle_session_timeout', '5s', false)
FROM json_array_elements_text(:houses::text::json) house

-- name: disarm_bell
SELECT pg_advisory_unlock_all(), set_config('idle_session_timeout', '0', false)
