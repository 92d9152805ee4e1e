-- name: destinations
SELECT local_task_destinations(:start, :most)

-- name: scan
SELECT * FROM local_task_scan(:lines::text::json, :inline_bytes)

-- name: sent
task_id IN :ids AND position <= :last_position

-- name: in_index_order
SET LOCAL enable_sort = off

-- name: draw_positions
SELECT nextval('local_task_message_position_seq') FROM generate_series(1, :count::integer)
