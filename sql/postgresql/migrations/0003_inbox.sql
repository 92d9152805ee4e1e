-- The inbox: which task ids each consumer has seen.

CREATE TABLE public.local_task_inbox (
    consumer    varchar(255) COLLATE "C" NOT NULL,
    task_id     varchar(255) COLLATE "C" NOT NULL,
    received_at bigint NOT NULL,
    PRIMARY KEY (consumer, task_id)
);

CREATE INDEX outbox_inbox_received ON public.local_task_inbox (received_at);
