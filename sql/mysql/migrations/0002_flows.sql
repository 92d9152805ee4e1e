-- Flows: which messages wait for which.

CREATE TABLE IF NOT EXISTS local_task_flow (
    flow_id     VARCHAR(255) PRIMARY KEY,
    name        VARCHAR(255) NOT NULL,
    fingerprint VARCHAR(64) NOT NULL,
    role        TINYINT NOT NULL,
    steps       INT NOT NULL,
    unfinished  INT NOT NULL,
    cancelled   INT NOT NULL DEFAULT 0,
    created_at  BIGINT NOT NULL,
    finished_at BIGINT,
    KEY outbox_flow_created (created_at),
    KEY outbox_flow_finished (finished_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4
  /*M! COLLATE = utf8mb4_nopad_bin */ /*!80017 COLLATE = utf8mb4_0900_bin */;

CREATE TABLE IF NOT EXISTS local_task_step (
    task_id    VARCHAR(255) PRIMARY KEY,
    flow_id    VARCHAR(255) NOT NULL,
    name       VARCHAR(255) NOT NULL,
    place      INT NOT NULL,
    waits_for  INT NOT NULL,
    reports    TINYINT NOT NULL,
    timeout    BIGINT,
    deliver_at BIGINT,
    delay      BIGINT NOT NULL,
    result     MEDIUMTEXT,
    KEY outbox_step_flow (flow_id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4
  /*M! COLLATE = utf8mb4_nopad_bin */ /*!80017 COLLATE = utf8mb4_0900_bin */;

CREATE TABLE IF NOT EXISTS local_task_edge (
    parent_id VARCHAR(255) NOT NULL,
    child_id  VARCHAR(255) NOT NULL,
    PRIMARY KEY (parent_id, child_id),
    KEY outbox_edge_child (child_id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4
  /*M! COLLATE = utf8mb4_nopad_bin */ /*!80017 COLLATE = utf8mb4_0900_bin */;
