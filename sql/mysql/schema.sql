-- name: begin
START TRANSACTION

-- name: has_tables
SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'local_task_migration'

-- name: lock_schema
-- A lock's name has at most 64 characters.
SELECT GET_LOCK(CONCAT('outbox_', SHA2(DATABASE(), 224)), 600)

-- name: unlock_schema
SELECT RELEASE_LOCK(CONCAT('outbox_', SHA2(DATABASE(), 224)))

-- name: lock_messages
-- Every accept share-locks a house number, so this waits for the open ones and stops new ones.
START TRANSACTION;

SET SESSION innodb_lock_wait_timeout = 1;

SELECT house_number FROM local_task_house_number FOR UPDATE;

SET SESSION innodb_lock_wait_timeout = DEFAULT

-- name: set_house_count
{resize_houses};

DELETE FROM local_task_house_number WHERE house_number >= :count;

{if added}INSERT INTO local_task_house_number VALUES {each added by ,}(:house_number){end}{end}
