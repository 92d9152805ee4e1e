-- name: insert_messages
-- Stores every row or, on a duplicate, none.
{insert_into} VALUES {each rows by ,}{message_values}{end}
