-- name: estimate_rows
-- Counting b-tree pages' cells is quick, and SQLite keeps no estimate.
SELECT count(*) FROM local_task_message
