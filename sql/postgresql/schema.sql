-- name: begin
-- A frozen relay must not keep its row locks.
BEGIN ISOLATION LEVEL READ COMMITTED;

SET LOCAL idle_in_transaction_session_timeout = '10s'

-- name: has_tables
SELECT count(*) FROM pg_catalog.pg_tables WHERE schemaname = 'public' AND tablename = 'local_task' || '_migration'

-- name: lock_schema
-- DDL that waits for a long reader would make every writer wait behind it, so it gives up soon.
SELECT pg_advisory_xact_lock(1869968504, -1);

SELECT set_config('outbox.lock_timeout', current_setting('lock_timeout'), true);

SET LOCAL lock_timeout = '1s'

-- name: unlock_schema
-- The transaction may be the caller's, with more to do.
SELECT set_config('lock_timeout', current_setting('outbox.lock_timeout'), true)

-- name: lock_messages
LOCK TABLE local_task_message IN SHARE ROW EXCLUSIVE MODE

-- name: set_house_count
{resize_houses};

SELECT local_task_set_house_count(:count::integer)
