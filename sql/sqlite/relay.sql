-- name: sent
position IN (SELECT value FROM json_each(:positions))

-- name: draw_positions
-- `placeholders` has `count` items.
UPDATE sqlite_sequence SET seq = seq + :count WHERE name = 'local_task_message';

SELECT seq - key FROM sqlite_sequence, json_each(:placeholders) WHERE name = 'local_task_message'
