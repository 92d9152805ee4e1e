-- name: estimate_rows
SELECT greatest(reltuples, pg_stat_get_live_tuples(oid))::bigint FROM pg_catalog.pg_class
WHERE oid = 'local_task_message'::regclass
