-- What a memory used to say, and which write made it.

CREATE TABLE memory_revisions (
    org_id uuid NOT NULL,
    memory_id uuid NOT NULL,
    valid_from timestamptz NOT NULL,
    valid_until timestamptz NOT NULL,
    revision integer NOT NULL,
    term_count integer NOT NULL DEFAULT 0,
    category text NOT NULL,
    labels jsonb NOT NULL,
    content text NOT NULL,
    tags text[] NOT NULL CHECK (array_position(tags, NULL) IS NULL),
    metadata jsonb NOT NULL,
    redactions text[] NOT NULL,
    verdict jsonb,
    -- What a search of the past needs. It scans these; they are in no index.
    embedding halfvec(384),
    terms text[] NOT NULL DEFAULT '{}',
    frequencies integer[] NOT NULL DEFAULT '{}',
    PRIMARY KEY (org_id, memory_id, revision),
    FOREIGN KEY (org_id, memory_id) REFERENCES memories ON DELETE CASCADE
);
CALL protect('memory_revisions', 'SELECT, INSERT',
    '(SELECT true FROM memories m WHERE m.org_id = memory_revisions.org_id AND m.id = memory_id)',
    '(SELECT {owns} FROM memories m WHERE m.org_id = memory_revisions.org_id AND m.id = memory_id)');

CREATE TABLE idempotency_records (
    org_id uuid NOT NULL,
    -- A keyed fingerprint of the agent, the actor and the caller's key.
    key_print uuid NOT NULL,
    request_print uuid NOT NULL,
    memory_id uuid NOT NULL,
    duplicate boolean NOT NULL,
    PRIMARY KEY (org_id, key_print),
    FOREIGN KEY (org_id, memory_id) REFERENCES memories ON DELETE CASCADE
);
CREATE INDEX idempotency_records_memory ON idempotency_records (memory_id, org_id);
CALL protect('idempotency_records', 'SELECT, INSERT, DELETE',
    '(SELECT true FROM memories m WHERE m.org_id = idempotency_records.org_id AND m.id = memory_id)',
    '(SELECT {owns} FROM memories m WHERE m.org_id = idempotency_records.org_id AND m.id = memory_id)');
