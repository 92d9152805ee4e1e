-- MySQL 9.6 checks a foreign key through the first index that fits, and skips the check if any column of
-- that index is NULL, as due_at mostly is. A unique index comes first. MariaDB needs none.

SET @outbox_change = (
    SELECT IF(
        COUNT(*) > 0 OR VERSION() LIKE '%MariaDB%',
        'DO 0',
        'ALTER TABLE local_task_message ADD UNIQUE KEY outbox_house (house_number, position)'
    )
    FROM information_schema.statistics
    WHERE table_schema = DATABASE() AND table_name = 'local_task_message' AND index_name = 'outbox_house'
);

PREPARE outbox_change FROM @outbox_change;

EXECUTE outbox_change;

DEALLOCATE PREPARE outbox_change;
