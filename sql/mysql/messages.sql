-- name: count_houses
-- Once, as a subquery in each row would cost the server two thirds more.
SET @outbox_house_count = (SELECT MAX(house_number) + 1 FROM local_task_house_number {latest})

-- name: insert_messages
-- Stores every row or, on a duplicate, none.
{count_houses};

{insert_into} VALUES {each rows by ,}{message_values @outbox_house_count}{end}

-- name: insert_alike_messages
-- Not INSERT … SELECT, which on MariaDB makes other writers wait for their positions.
{count_houses};

{insert_plain_into} VALUES {each rows by ,}{plain_values @outbox_house_count}{end}

-- name: positions
SELECT position FROM local_task_message {by_id} WHERE task_id IN :ids
