-- What the dashboard charts.

-- name: deliveries_by_period
-- Newest first and capped, so that the cost has a bound however many were delivered.
SELECT period, sum(delivered) FROM (
    SELECT {micros update_time} - {micros update_time} % {bigint :period} AS period, count(*) AS delivered
    FROM (
        SELECT update_time FROM local_task_message {index outbox_finished}
        WHERE status = {delivered} AND update_time >= {instant :start} AND update_time < {instant :stop}
        ORDER BY update_time DESC LIMIT :most
    ) recent GROUP BY update_time
) writes GROUP BY period
