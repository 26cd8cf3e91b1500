-- What every change to a memory leaves behind, whoever made it: an event and a change of counts.

-- No text, and no foreign key: an event outlives its memory, so that Redis can be told.
CREATE TABLE memory_events (
    org_id uuid NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY,
    -- Readers compare this with their snapshots, because id order is not commit order.
    xid xid8 NOT NULL DEFAULT pg_current_xact_id(),
    memory_id uuid NOT NULL,
    agent_id uuid NOT NULL,
    actor_id text COLLATE "C",
    kind text NOT NULL CHECK (kind IN ('created', 'updated', 'forgotten')),
    -- Whether an ordinary read could have returned the memory before or after the change.
    visible boolean NOT NULL,
    -- Counts the passes that have removed the memory from Redis.
    sweeps smallint NOT NULL DEFAULT 0,
    -- When the background job next has something to do with this row.
    due_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (org_id, id)
);
CREATE INDEX memory_events_due ON memory_events (org_id, due_at) WHERE due_at > '-infinity';
CREATE INDEX memory_events_recent ON memory_events (org_id, xid) WHERE xid > '0';
CALL protect('memory_events', 'SELECT, INSERT, UPDATE, DELETE', '{agent} AND {sees}', '{agent} AND {owns}');

-- A scope's size is the sum of its rows here. Writers only append, so they never wait for one
-- another; the background job folds the rows together.
CREATE TABLE memory_tallies (
    org_id uuid NOT NULL,
    agent_id uuid NOT NULL,
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    active bigint NOT NULL,
    -- Active and superseded memories, and their total length: what BM25 needs.
    searchable bigint NOT NULL,
    terms bigint NOT NULL,
    actor_id text COLLATE "C",
    PRIMARY KEY (org_id, agent_id, id),
    FOREIGN KEY (org_id, agent_id) REFERENCES agents ON DELETE CASCADE
);
CALL protect('memory_tallies', 'SELECT, INSERT, DELETE', '{agent} AND {sees}', '{agent} AND {owns}');

CREATE FUNCTION record_inserts() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO memory_events (org_id, memory_id, agent_id, actor_id, kind, visible)
    SELECT org_id, id, agent_id, actor_id, 'created', status <> 'quarantined' FROM added;

    INSERT INTO memory_tallies (org_id, agent_id, actor_id, active, searchable, terms)
    SELECT org_id, agent_id, actor_id, count(*) FILTER (WHERE status = 'active'), count(*), sum(term_count)
    FROM added WHERE status <> 'quarantined' GROUP BY org_id, agent_id, actor_id;
    RETURN NULL;
END $$;

CREATE FUNCTION record_deletes() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO memory_events (org_id, memory_id, agent_id, actor_id, kind, visible)
    SELECT org_id, id, agent_id, actor_id, 'forgotten', status <> 'quarantined' FROM removed;

    INSERT INTO memory_tallies (org_id, agent_id, actor_id, active, searchable, terms)
    SELECT org_id, agent_id, actor_id, -count(*) FILTER (WHERE status = 'active'), -count(*), -sum(term_count)
    FROM removed r WHERE status <> 'quarantined' GROUP BY org_id, agent_id, actor_id
    -- When the agent itself is being deleted, its tallies go with it.
    HAVING (SELECT true FROM agents a WHERE a.org_id = r.org_id AND a.id = r.agent_id);
    RETURN NULL;
END $$;

CREATE FUNCTION record_update() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    moved boolean := (NEW.org_id, NEW.id, NEW.agent_id, NEW.actor_id)
        IS DISTINCT FROM (OLD.org_id, OLD.id, OLD.agent_id, OLD.actor_id);
BEGIN
    -- To those who could see it where it was, a memory that moves is gone.
    IF moved THEN
        INSERT INTO memory_events (org_id, memory_id, agent_id, actor_id, kind, visible)
        VALUES (OLD.org_id, OLD.id, OLD.agent_id, OLD.actor_id, 'forgotten', OLD.status <> 'quarantined');
    END IF;
    INSERT INTO memory_events (org_id, memory_id, agent_id, actor_id, kind, visible)
    VALUES (NEW.org_id, NEW.id, NEW.agent_id, NEW.actor_id, CASE WHEN moved THEN 'created' ELSE 'updated' END,
        NEW.status <> 'quarantined' OR (OLD.status <> 'quarantined' AND NOT moved));

    IF moved OR (NEW.status, NEW.term_count) <> (OLD.status, OLD.term_count) THEN
        INSERT INTO memory_tallies (org_id, agent_id, actor_id, active, searchable, terms)
        SELECT OLD.org_id, OLD.agent_id, OLD.actor_id, -(OLD.status = 'active')::int, -1, -OLD.term_count
        WHERE OLD.status <> 'quarantined'
        UNION ALL
        SELECT NEW.org_id, NEW.agent_id, NEW.actor_id, (NEW.status = 'active')::int, 1, NEW.term_count
        WHERE NEW.status <> 'quarantined';
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION record_truncate() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO memory_events (org_id, memory_id, agent_id, actor_id, kind, visible)
    SELECT org_id, id, agent_id, actor_id, 'forgotten', status <> 'quarantined' FROM memories;
    DELETE FROM memory_tallies;
    RETURN NULL;
END $$;

CREATE TRIGGER record_inserts AFTER INSERT ON memories REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION record_inserts();
CREATE TRIGGER record_deletes AFTER DELETE ON memories REFERENCING OLD TABLE AS removed
    FOR EACH STATEMENT EXECUTE FUNCTION record_deletes();
-- A vector that is replaced or moves into the index is no news to anyone.
CREATE TRIGGER record_update AFTER UPDATE ON memories FOR EACH ROW
    WHEN ((NEW.org_id, NEW.id, NEW.agent_id, NEW.actor_id, NEW.session_id, NEW.status, NEW.pending,
           NEW.content, NEW.tags, NEW.metadata, NEW.category, NEW.labels, NEW.term_count,
           NEW.observed_at, NEW.expires_at, NEW.hot_rank)
        IS DISTINCT FROM
          (OLD.org_id, OLD.id, OLD.agent_id, OLD.actor_id, OLD.session_id, OLD.status, OLD.pending,
           OLD.content, OLD.tags, OLD.metadata, OLD.category, OLD.labels, OLD.term_count,
           OLD.observed_at, OLD.expires_at, OLD.hot_rank))
    EXECUTE FUNCTION record_update();
CREATE TRIGGER record_truncate BEFORE TRUNCATE ON memories
    FOR EACH STATEMENT EXECUTE FUNCTION record_truncate();
