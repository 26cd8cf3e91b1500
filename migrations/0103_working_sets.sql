-- Stamps, which let a gateway hold what it ranks, and terms that are kept in their memory's row.

ALTER TABLE memories
    -- As in memory_revisions. Empty although `term_count` is not: the gateway makes them from the text.
    ADD terms text[] NOT NULL DEFAULT '{}',
    ADD frequencies integer[] NOT NULL DEFAULT '{}',
    -- The vectors of a long text's passages after the first.
    ADD passages halfvec[],
    -- A short statement's owner and terms as checksums, in order and in reverse. Statements that
    -- begin or end alike lie side by side in their indexes.
    ADD claim bytea,
    ADD claim_reversed bytea;
ALTER TABLE memory_revisions ADD passages halfvec[];
GRANT UPDATE (passages) ON memory_revisions TO app_user;

CREATE INDEX memories_claims ON memories (org_id, claim)
    WHERE claim IS NOT NULL AND status = 'active' AND category IN ('factual', 'preference');
CREATE INDEX memories_claims_reversed ON memories (org_id, claim_reversed)
    WHERE claim_reversed IS NOT NULL AND status = 'active' AND category IN ('factual', 'preference');
DROP INDEX memory_terms_statements;

CREATE OR REPLACE FUNCTION stamp_memory() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    moved_back memories;
BEGIN
    -- A move into or out of the indexes changes nothing that is cached or held.
    IF TG_OP = 'UPDATE' AND NEW.indexed <> OLD.indexed THEN
        moved_back := NEW;
        moved_back.indexed := OLD.indexed;
        IF moved_back *= OLD THEN
            RETURN NEW;
        END IF;
    END IF;
    -- Random, because a counter would repeat after a restore and revive stale cache entries.
    NEW.cache_token := gen_random_uuid();
    NEW.hot_rank := hot_rank(NEW.category, least(NEW.observed_at, NEW.created_at),
        coalesce((NEW.labels -> 0 ->> 'confidence')::float8, 1), NEW.helpful_votes, NEW.unhelpful_votes);
    IF current_setting('app.writer', true) IS DISTINCT FROM 'gateway' AND (TG_OP = 'INSERT' OR NEW.pending > OLD.pending
        OR (NEW.content, NEW.tags, NEW.metadata, NEW.agent_id, NEW.actor_id, NEW.session_id, NEW.status, NEW.observed_at, NEW.verdict)
           IS DISTINCT FROM
           (OLD.content, OLD.tags, OLD.metadata, OLD.agent_id, OLD.actor_id, OLD.session_id, OLD.status, OLD.observed_at, OLD.verdict))
    THEN
        NEW.pending := true;
        NEW.verdict := '{"unchecked": true}';
        NEW.content_print := NULL;
    END IF;
    -- Whoever changes a text, or holds it back, leaves nothing behind that was made from it.
    IF TG_OP = 'UPDATE' AND (NEW.status = 'quarantined' OR (NEW.content <> OLD.content AND NEW.terms = OLD.terms)) THEN
        NEW.terms := '{}';
        NEW.frequencies := '{}';
        NEW.passages := NULL;
        NEW.claim := NULL;
        NEW.claim_reversed := NULL;
    END IF;
    RETURN NEW;
END $$;

-- Only a memory that is in the vector index has postings.
CREATE FUNCTION keep_postings() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    DELETE FROM memory_terms WHERE memory_id = OLD.id AND org_id = OLD.org_id;
    IF NEW.indexed THEN
        INSERT INTO memory_terms (org_id, agent_id, actor_id, memory_id, term_count, term, frequency)
        SELECT NEW.org_id, NEW.agent_id, NEW.actor_id, NEW.id, NEW.term_count, t.term, t.frequency
        FROM unnest(NEW.terms, NEW.frequencies) t (term, frequency) WHERE t.frequency > 0;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER keep_postings AFTER UPDATE ON memories FOR EACH ROW
    WHEN ((NEW.terms, NEW.frequencies, NEW.term_count, NEW.agent_id, NEW.actor_id)
            IS DISTINCT FROM (OLD.terms, OLD.frequencies, OLD.term_count, OLD.agent_id, OLD.actor_id)
        OR (NEW.indexed <> OLD.indexed AND NEW.terms <> '{}'))
    EXECUTE FUNCTION keep_postings();

-- A partition's stamp is the XOR of this over its rows that are not in quarantine.
CREATE FUNCTION token_hash(token uuid) RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ('x' || left(replace(token::text, '-', ''), 16))::bit(64)::bigint
     # ('x' || right(replace(token::text, '-', ''), 16))::bit(64)::bigint;

ALTER TABLE memory_tallies ADD stamp bigint NOT NULL DEFAULT 0,
    DROP CONSTRAINT memory_tallies_pkey,
    -- The table's only index, so a partition's rows are never sought among another's.
    ADD CONSTRAINT memory_tallies_partition UNIQUE NULLS NOT DISTINCT (org_id, agent_id, actor_id, id),
    -- No primary key can hold a null, and logical replication needs some identity.
    REPLICA IDENTITY FULL;
DELETE FROM memory_tallies;
INSERT INTO memory_tallies (org_id, agent_id, actor_id, active, searchable, terms, stamp)
SELECT org_id, agent_id, actor_id, count(*) FILTER (WHERE status = 'active'), count(*), sum(term_count), bit_xor(token_hash(cache_token))
FROM memories WHERE status <> 'quarantined' GROUP BY org_id, agent_id, actor_id;

-- A partition's latest events tell a gateway which rows to fetch when its stamp has moved.
CREATE INDEX memory_events_partition ON memory_events (org_id, agent_id, actor_id, id) WHERE id > 0;

CREATE OR REPLACE FUNCTION record_inserts() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO memory_events (org_id, memory_id, agent_id, actor_id, kind, visible)
    SELECT org_id, id, agent_id, actor_id, 'created', status <> 'quarantined' FROM added;

    INSERT INTO memory_tallies (org_id, agent_id, actor_id, active, searchable, terms, stamp)
    SELECT org_id, agent_id, actor_id, count(*) FILTER (WHERE status = 'active'), count(*), sum(term_count),
        bit_xor(token_hash(cache_token))
    FROM added WHERE status <> 'quarantined' GROUP BY org_id, agent_id, actor_id;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION record_deletes() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO memory_events (org_id, memory_id, agent_id, actor_id, kind, visible)
    SELECT org_id, id, agent_id, actor_id, 'forgotten', status <> 'quarantined' FROM removed;

    INSERT INTO memory_tallies (org_id, agent_id, actor_id, active, searchable, terms, stamp)
    SELECT org_id, agent_id, actor_id, -count(*) FILTER (WHERE status = 'active'), -count(*), -sum(term_count),
        bit_xor(token_hash(cache_token))
    FROM removed r WHERE status <> 'quarantined' GROUP BY org_id, agent_id, actor_id
    -- When the agent itself is being deleted, its tallies go with it.
    HAVING (SELECT true FROM agents a WHERE a.org_id = r.org_id AND a.id = r.agent_id);
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION record_update() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    moved boolean := (NEW.org_id, NEW.id, NEW.agent_id, NEW.actor_id)
        IS DISTINCT FROM (OLD.org_id, OLD.id, OLD.agent_id, OLD.actor_id);
    -- A new vector or new terms are no news to a subscriber.
    is_news boolean := (NEW.session_id, NEW.status, NEW.pending, NEW.content, NEW.tags, NEW.metadata,
            NEW.category, NEW.labels, NEW.observed_at, NEW.expires_at, NEW.hot_rank)
        IS DISTINCT FROM (OLD.session_id, OLD.status, OLD.pending, OLD.content, OLD.tags, OLD.metadata,
            OLD.category, OLD.labels, OLD.observed_at, OLD.expires_at, OLD.hot_rank);
BEGIN
    -- To those who could see it where it was, a memory that moves is gone.
    IF moved THEN
        INSERT INTO memory_events (org_id, memory_id, agent_id, actor_id, kind, visible)
        VALUES (OLD.org_id, OLD.id, OLD.agent_id, OLD.actor_id, 'forgotten', OLD.status <> 'quarantined');
    END IF;
    INSERT INTO memory_events (org_id, memory_id, agent_id, actor_id, kind, visible)
    VALUES (NEW.org_id, NEW.id, NEW.agent_id, NEW.actor_id, CASE WHEN moved THEN 'created' ELSE 'updated' END,
        (moved OR is_news) AND (NEW.status <> 'quarantined' OR (OLD.status <> 'quarantined' AND NOT moved)));

    INSERT INTO memory_tallies (org_id, agent_id, actor_id, active, searchable, terms, stamp)
    SELECT OLD.org_id, OLD.agent_id, OLD.actor_id, -(OLD.status = 'active')::int, -1, -OLD.term_count, token_hash(OLD.cache_token)
    WHERE OLD.status <> 'quarantined'
    UNION ALL
    SELECT NEW.org_id, NEW.agent_id, NEW.actor_id, (NEW.status = 'active')::int, 1, NEW.term_count, token_hash(NEW.cache_token)
    WHERE NEW.status <> 'quarantined';
    RETURN NULL;
END $$;
CREATE OR REPLACE TRIGGER record_update AFTER UPDATE ON memories FOR EACH ROW
    WHEN (NEW.cache_token <> OLD.cache_token) EXECUTE FUNCTION record_update();

-- Every stored memory gets its terms anew, and a long one its passages.
CALL rescan_every_org(2);
UPDATE reprocessing SET reindex = true;
INSERT INTO vector_moves (org_id, agent_id) SELECT DISTINCT org_id, agent_id FROM memories WHERE indexed;
