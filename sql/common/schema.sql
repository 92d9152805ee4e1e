-- Installing the tables, and changing the number of houses.

-- name: schema_version
SELECT coalesce(max(version), 0) FROM local_task_migration

-- name: unlock_schema

-- name: house_count_now
SELECT {house_count}

-- name: unfinished_keys
SELECT ordering_key, min(house_number), max(house_number) FROM local_task_message
WHERE status IN :status AND ordering_key IS NOT NULL GROUP BY ordering_key

-- name: resize_houses
UPDATE local_task_message SET house_number = house_number % :count WHERE house_number >= :count;

DELETE FROM local_task_house WHERE house_number >= :count;

{if added}INSERT INTO local_task_house (house_number) VALUES {each added by ,}(:house_number){end}{end}

-- name: set_house_count
{resize_houses}
