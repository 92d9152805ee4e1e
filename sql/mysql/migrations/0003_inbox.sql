-- The inbox: which task ids each consumer has seen.

CREATE TABLE IF NOT EXISTS local_task_inbox (
    consumer    VARCHAR(255) NOT NULL,
    task_id     VARCHAR(255) NOT NULL,
    received_at BIGINT NOT NULL,
    PRIMARY KEY (consumer, task_id),
    KEY outbox_inbox_received (received_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4
  /*M! COLLATE = utf8mb4_nopad_bin */ /*!80017 COLLATE = utf8mb4_0900_bin */;
