-- Deleting what is past its retention. Nothing here can match an unfinished row.

-- name: expired_messages
SELECT task_id FROM local_task_message {index outbox_finished}
WHERE status IN :status AND update_time <= {ago :age} AND role = {plain} ORDER BY update_time LIMIT :most

-- name: purge_messages
{delete_messages} WHERE task_id IN :ids AND status + 0 IN ({delivered}, {cancelled})

-- name: expired_flows
SELECT flow_id, steps FROM local_task_flow WHERE finished_at <= {now} - :age AND role = {plain}
ORDER BY finished_at LIMIT :most {skip_locked}

-- name: purge_steps
{purge_messages};

{delete_from local_task_edge} WHERE parent_id IN :ids;

{delete_from local_task_step} WHERE task_id IN :ids

-- name: purge_flows
{delete_from local_task_flow} WHERE flow_id IN :ids

-- name: expired_marks
SELECT consumer, task_id FROM local_task_inbox WHERE received_at <= {now} - :age ORDER BY received_at LIMIT :most

-- name: purge_marks
{delete_from local_task_inbox} WHERE consumer = :consumer AND task_id IN :ids AND received_at + :age <= {now}

-- name: purge_bookkeeping
DELETE FROM local_task_relay WHERE expires_at < {now} - :age;

DELETE FROM local_task_outage WHERE expires_at < {now} - :age
