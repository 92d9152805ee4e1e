-- name: insert_messages
-- Stores every row or, on a duplicate, none.
{insert_into} VALUES {each rows by ,}{message_values}{end}

-- name: positions
SELECT position FROM local_task_message {by_id} WHERE task_id IN :ids
