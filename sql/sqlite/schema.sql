-- name: begin
-- A deferred transaction fails at once, instead of waiting, when it turns to writing.
BEGIN IMMEDIATE

-- name: has_tables
SELECT count(*) FROM sqlite_schema WHERE name = 'local_task_migration'

-- name: lock_schema

-- name: lock_messages
