-- What an application does to messages, on its own connection.

-- name: insert_into
INSERT INTO local_task_message (
    task_id, task_name, notify_type, notify_config, destination, ordering_key, headers, parameter_json,
    parameter_bytes, status, role, max_attempts, house_number, due_at, create_time, update_time
)

-- name: message_values
(
    :task_id, :task_name, :notify_type, :notify_config, :destination, :ordering_key, :headers, :text,
    {binary :binary}, :status, :role, :max_attempts, {bigint :house_hash} % {},
    coalesce({bigint :deliver_at}, {now} + {bigint :delay}), {clock}, {clock}
)

-- name: insert_message
{insert_into} VALUES {message_values {house_count}} {unless_duplicate}

-- name: insert_plain_into
-- Most messages leave the other columns at their defaults, and each parameter costs the driver time.
INSERT INTO local_task_message (
    task_name, notify_type, notify_config, destination, task_id, ordering_key, parameter_json,
    house_number, create_time, update_time
)

-- name: plain_values
(
    :task_name, :notify_type, :notify_config, :destination, :task_id, :ordering_key, :text,
    {bigint :house_hash} % {}, {clock}, {clock}
)

-- name: insert_plain_message
{insert_plain_into} VALUES {plain_values {house_count}} {unless_duplicate}

-- name: insert_alike_messages
-- Plain messages with one name and notify config.
{insert_plain_into}
SELECT :task_name, :notify_type, :notify_config, :destination, column1, column2, column3,
    column4 % {house_count}, {clock}, {clock}
FROM (VALUES {each rows by ,}(:task_id, :ordering_key, :text, :house_hash){end}) WHERE TRUE
{unless_duplicate} RETURNING task_id

-- name: insert_messages
{insert_into} VALUES {each rows by ,}{message_values {house_count}}{end} {unless_duplicate} RETURNING task_id

-- name: remove_messages
{delete_messages} WHERE task_id IN :ids

-- name: get_messages
SELECT {message_columns}, {payload} FROM local_task_message {by_id} WHERE task_id IN :ids
{if latest}{latest}{end}

-- name: get_status
SELECT status, role FROM local_task_message WHERE task_id = :task_id

-- name: positions

-- name: lock_named
SELECT task_id, status, position FROM local_task_message {by_name} WHERE {named} {for_update}

-- name: lock_by_id
SELECT task_id, status, position FROM local_task_message {by_id} WHERE task_id IN :ids {for_update}

-- name: lock_unless_locked
SELECT task_id FROM local_task_message {by_id} WHERE task_id IN :ids {skip_locked}

-- name: stored_ids
SELECT task_id FROM local_task_message {by_id} WHERE task_id IN :ids

-- name: withdraw
UPDATE local_task_message {by_name} SET status = {after_withdraw}, due_at = NULL, {touch}
WHERE {named} AND {may_withdraw}

-- name: reschedule
UPDATE local_task_message {by_name}
SET due_at = coalesce({bigint :deliver_at}, {now} + {bigint :delay}), {touch}
WHERE {named} AND {may_reschedule}

-- name: matching
-- One status at a time, as a literal, so that its own partial index serves.
status IN :status
{if ids}AND task_id IN :ids{end}
{if destination}AND destination = :destination{end}
{if task_name}AND task_name = :task_name{end}
{if ordering_key}AND ordering_key = :ordering_key{end}
{if houses}AND house_number IN :houses{end}
{if since}AND create_time >= {instant :since} AND update_time >= {instant :since}{end}

-- name: list_messages
-- Finished rows have an index on their time alone: one on position would slow every delivery.
SELECT {message_columns}, {if payloads}{payload}{end}{if no_payloads}NULL{end}
FROM local_task_message WHERE {matching}
ORDER BY {if finished}update_time DESC,{end} position DESC LIMIT :most

-- name: now_micros
SELECT {now}

-- name: receive
INSERT INTO local_task_inbox (consumer, task_id, received_at) VALUES (:consumer, :task_id, {now})
{unless_duplicate}
