-- name: estimate_rows
SELECT table_rows FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'local_task_message'
