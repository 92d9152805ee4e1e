-- Task messages, houses and relays. DDL commits, so every statement can be run again.
-- Columns ending in _at hold microseconds since 1970. The two _time columns are in UTC.
-- Each server has its own name for the collation that compares exactly, trailing spaces included.

CREATE TABLE IF NOT EXISTS local_task_migration (version INT PRIMARY KEY) ENGINE = InnoDB;

-- Apart from the leases: an open accept share-locks the row that its foreign key names.
CREATE TABLE IF NOT EXISTS local_task_house_number (house_number INT PRIMARY KEY) ENGINE = InnoDB;

INSERT IGNORE INTO local_task_house_number VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);

CREATE TABLE IF NOT EXISTS local_task_message (
    position        BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    task_id         VARCHAR(255) NOT NULL,
    task_name       VARCHAR(255) NOT NULL,
    status          TINYINT NOT NULL DEFAULT 0 CHECK (status BETWEEN 0 AND 8),
    house_number    INT NOT NULL,
    destination     VARCHAR(300) NOT NULL DEFAULT '',
    ordering_key    VARCHAR(255),
    role            TINYINT NOT NULL DEFAULT 0,
    attempts        INT NOT NULL DEFAULT 0,
    setbacks        INT NOT NULL DEFAULT 0,
    max_attempts    INT,
    due_at          BIGINT,
    released_at     BIGINT,
    create_time     DATETIME(6) NOT NULL,
    update_time     DATETIME(6) NOT NULL,
    last_error      TEXT,
    notify_type     VARCHAR(32) NOT NULL,
    notify_config   TEXT NOT NULL,
    headers         TEXT,
    parameter_json  MEDIUMTEXT NOT NULL,
    parameter_bytes MEDIUMBLOB,
    -- In place of a partial index: the key of a row that later messages of that key must wait for.
    blocking_key    VARCHAR(255) AS (
        IF(status IN (3, 4, 7) OR status = 0 AND LENGTH(destination) = 0, ordering_key, NULL)
    ) STORED,
    UNIQUE KEY outbox_task_id (task_id),
    KEY outbox_pending (status, destination, house_number),
    KEY outbox_blocking (blocking_key, destination),
    KEY outbox_due (house_number, due_at),
    KEY outbox_finished (status, update_time),
    CONSTRAINT outbox_house_exists FOREIGN KEY (house_number) REFERENCES local_task_house_number (house_number)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4
  /*M! COLLATE = utf8mb4_nopad_bin */ /*!80017 COLLATE = utf8mb4_0900_bin */;

CREATE TABLE IF NOT EXISTS local_task_house (
    house_number INT PRIMARY KEY,
    owner        VARCHAR(255),
    epoch        BIGINT NOT NULL DEFAULT 0,
    expires_at   BIGINT NOT NULL DEFAULT 0
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4
  /*M! COLLATE = utf8mb4_nopad_bin */ /*!80017 COLLATE = utf8mb4_0900_bin */;

INSERT IGNORE INTO local_task_house (house_number) SELECT house_number FROM local_task_house_number;

CREATE TABLE IF NOT EXISTS local_task_relay (
    owner      VARCHAR(255) PRIMARY KEY,
    houses     TEXT NOT NULL,
    sends_to   MEDIUMTEXT NOT NULL,
    expires_at BIGINT NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4
  /*M! COLLATE = utf8mb4_nopad_bin */ /*!80017 COLLATE = utf8mb4_0900_bin */;

CREATE TABLE IF NOT EXISTS local_task_pause (
    destination VARCHAR(300) PRIMARY KEY
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4
  /*M! COLLATE = utf8mb4_nopad_bin */ /*!80017 COLLATE = utf8mb4_0900_bin */;

CREATE TABLE IF NOT EXISTS local_task_outage (
    destination VARCHAR(300) PRIMARY KEY,
    reason      TEXT NOT NULL,
    began_at    BIGINT NOT NULL,
    expires_at  BIGINT NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4
  /*M! COLLATE = utf8mb4_nopad_bin */ /*!80017 COLLATE = utf8mb4_0900_bin */;
