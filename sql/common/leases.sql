-- Which relay holds which house.

-- name: heartbeat
INSERT INTO local_task_relay (owner, houses, sends_to, expires_at) VALUES (:owner, :houses, :sends_to, {now} + :lease)
{upsert owner} houses = {offered houses}, expires_at = {offered expires_at};

UPDATE local_task_house SET expires_at = {now} + :lease WHERE owner = :owner

-- name: relays
SELECT owner, houses, sends_to FROM local_task_relay WHERE expires_at > {now} ORDER BY owner

-- name: houses
SELECT house_number, CASE WHEN expires_at > {now} THEN owner END, epoch, expires_at
FROM local_task_house ORDER BY house_number

-- name: claim_houses
UPDATE local_task_house SET owner = :owner, epoch = epoch + 1, expires_at = {now} + :lease
WHERE house_number IN :houses AND expires_at <= {now}

-- name: release_houses
UPDATE local_task_house SET owner = NULL, expires_at = 0 WHERE house_number IN :houses AND owner = :owner

-- name: leave
DELETE FROM local_task_relay WHERE owner = :owner;

UPDATE local_task_house SET owner = NULL, expires_at = 0 WHERE owner = :owner

-- name: pauses
SELECT destination FROM local_task_pause
