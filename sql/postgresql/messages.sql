-- name: insert_messages
-- One JSON parameter costs a driver far less than thousands of small ones.
{insert_into}
SELECT task_id, task_name, notify_type, notify_config, destination, ordering_key, headers, text,
    {binary "binary"}, status, role, max_attempts, house_hash % {house_count},
    coalesce(deliver_at, {now} + delay), {clock}, {clock}
FROM json_to_recordset(:rows::text::json) AS offered (
    task_id text, task_name text, notify_type text, notify_config text, destination text, ordering_key text,
    headers text, text text, "binary" text, status smallint, role smallint, max_attempts integer,
    house_hash bigint, deliver_at bigint, delay bigint
)
{unless_duplicate} RETURNING task_id

-- name: insert_alike_messages
{insert_plain_into}
SELECT :task_name::text, :notify_type::text, :notify_config::text, :destination::text, task_id, ordering_key,
    text, house_hash % {house_count}, {clock}, {clock}
FROM json_to_recordset(:rows::text::json) AS offered (task_id text, ordering_key text, text text, house_hash bigint)
{unless_duplicate} RETURNING task_id
