-- Flows: which messages wait for which.

CREATE TABLE public.local_task_flow (
    flow_id     varchar(255) COLLATE "C" PRIMARY KEY,
    name        varchar(255) COLLATE "C" NOT NULL,
    fingerprint text NOT NULL,
    role        smallint NOT NULL,
    steps       integer NOT NULL,
    unfinished  integer NOT NULL,
    cancelled   integer NOT NULL DEFAULT 0,
    created_at  bigint NOT NULL,
    finished_at bigint
);

CREATE INDEX outbox_flow_created ON public.local_task_flow (created_at);

CREATE INDEX outbox_flow_finished ON public.local_task_flow (finished_at) WHERE finished_at IS NOT NULL;

CREATE TABLE public.local_task_step (
    task_id    varchar(255) COLLATE "C" PRIMARY KEY,
    flow_id    varchar(255) COLLATE "C" NOT NULL,
    name       varchar(255) COLLATE "C" NOT NULL,
    place      integer NOT NULL,
    waits_for  integer NOT NULL,
    reports    smallint NOT NULL,
    timeout    bigint,
    deliver_at bigint,
    delay      bigint NOT NULL,
    result     text
);

CREATE INDEX outbox_step_flow ON public.local_task_step (flow_id);

CREATE TABLE public.local_task_edge (
    parent_id varchar(255) COLLATE "C" NOT NULL,
    child_id  varchar(255) COLLATE "C" NOT NULL,
    PRIMARY KEY (parent_id, child_id)
);

CREATE INDEX outbox_edge_child ON public.local_task_edge (child_id);
