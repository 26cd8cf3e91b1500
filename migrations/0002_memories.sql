-- Memories and what is derived from them.

CREATE TABLE memories (
    org_id uuid NOT NULL,
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    agent_id uuid NOT NULL,
    cache_token uuid NOT NULL DEFAULT gen_random_uuid(),
    observed_at timestamptz NOT NULL DEFAULT now(),
    created_at timestamptz NOT NULL DEFAULT now(),
    -- When the current revision began.
    updated_at timestamptz NOT NULL DEFAULT now(),
    hot_rank double precision NOT NULL DEFAULT 0,
    revision integer NOT NULL DEFAULT 1,
    helpful_votes integer NOT NULL DEFAULT 0,
    unhelpful_votes integer NOT NULL DEFAULT 0,
    -- The length that BM25 normalises by.
    term_count integer NOT NULL DEFAULT 0,
    -- Whether the vector is in the HNSW index, which only large agents use.
    indexed boolean NOT NULL DEFAULT false,
    -- Written by something other than the gateway, and not yet taken through the write path.
    pending boolean NOT NULL DEFAULT false,
    status text NOT NULL DEFAULT 'active' CHECK (status IN ('active', 'superseded', 'quarantined')),
    actor_id text COLLATE "C" CHECK (actor_id <> ''),
    session_id text COLLATE "C",
    expires_at timestamptz,
    superseded_at timestamptz,
    -- The most confident label.
    category text NOT NULL DEFAULT 'factual'
        CHECK (category IN ('factual', 'preference', 'behavioral', 'episodic', 'procedural')),
    -- [{category, confidence}], most confident first. Empty: `category` alone, with confidence 1.
    labels jsonb NOT NULL DEFAULT '[]' CHECK (jsonb_typeof(labels) = 'array'),
    -- Keyed fingerprints of what the caller sent, before redaction, for telling a repeat.
    content_print uuid,
    tags_print bigint NOT NULL DEFAULT 0,
    metadata_print bigint NOT NULL DEFAULT 0,
    vector_print bigint NOT NULL DEFAULT 0,
    -- `migrate` sets the dimension. Unit length, so the inner product is the cosine.
    embedding halfvec(384),
    content text NOT NULL,
    tags text[] NOT NULL DEFAULT '{}' CHECK (array_position(tags, NULL) IS NULL),
    metadata jsonb NOT NULL DEFAULT '{}',
    redactions text[] NOT NULL DEFAULT '{}' CHECK (array_position(redactions, NULL) IS NULL),
    -- What the guard cannot read from the text: a reviewer's approval, or what a check found.
    verdict jsonb,
    PRIMARY KEY (org_id, id),
    FOREIGN KEY (org_id, agent_id) REFERENCES agents ON DELETE CASCADE,
    CHECK (isfinite(observed_at) AND isfinite(created_at) AND isfinite(updated_at) AND isfinite(expires_at))
);
-- An exact scan reads every vector of its scope, so long text leaves the row first.
ALTER TABLE memories ALTER embedding SET STORAGE MAIN;
CALL protect('memories', 'SELECT, INSERT, UPDATE, DELETE', '{agent} AND {sees}', '{agent} AND {owns}');

-- All indexes begin with org_id, and to the planner a typical org is tiny, so any of them looks as
-- good as the right one. Each is therefore partial on a condition that only its own queries state.
CREATE INDEX memories_newest ON memories (org_id, created_at, id) WHERE created_at > '-infinity';
CREATE INDEX memories_agent_newest ON memories (org_id, agent_id, created_at, id) WHERE revision > 0;
CREATE INDEX memories_private ON memories (org_id, actor_id, agent_id, created_at, id) WHERE actor_id IS NOT NULL;
CREATE INDEX memories_shared ON memories (org_id, agent_id, created_at, id) WHERE actor_id IS NULL;
CREATE INDEX memories_session ON memories (org_id, agent_id, session_id, observed_at, created_at, id)
    WHERE session_id IS NOT NULL;
CREATE INDEX memories_hot ON memories (org_id, agent_id, hot_rank, id) WHERE hot_rank > '-infinity';
CREATE INDEX memories_repeat ON memories (org_id, content_print, observed_at, metadata_print)
    WHERE content_print IS NOT NULL;
CREATE INDEX memories_expiring ON memories (org_id, expires_at) WHERE expires_at IS NOT NULL;

-- A memory's weight halves with every half-life. Its hot rank is the moment, in days since 1970,
-- at which that weight falls to 1/16, so ranks never need refreshing as time passes.
CREATE FUNCTION hot_rank(category text, since timestamptz, confidence float8, helpful integer, unhelpful integer)
RETURNS float8 LANGUAGE sql STABLE PARALLEL SAFE
RETURN date_part('epoch', since) / 86400
    + CASE category WHEN 'factual' THEN 180 WHEN 'procedural' THEN 120 WHEN 'preference' THEN 45
                    WHEN 'behavioral' THEN 30 ELSE 14 END
    * (4 + ln(greatest(confidence, 0.01) * 2 * (helpful + 1) / (helpful + unhelpful + 2)) / ln(2::float8));

CREATE FUNCTION stamp_memory() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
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
    RETURN NEW;
END $$;
CREATE TRIGGER stamp BEFORE INSERT OR UPDATE ON memories FOR EACH ROW EXECUTE FUNCTION stamp_memory();

-- Postings for BM25. Row-level security rules out GIN, whose operators are not leakproof.
CREATE TABLE memory_terms (
    org_id uuid NOT NULL,
    agent_id uuid NOT NULL,
    memory_id uuid NOT NULL,
    term_count integer NOT NULL,
    frequency integer NOT NULL,
    term text COLLATE "C" NOT NULL,
    actor_id text COLLATE "C",
    PRIMARY KEY (org_id, agent_id, term, memory_id) INCLUDE (actor_id, frequency, term_count),
    FOREIGN KEY (org_id, memory_id) REFERENCES memories ON DELETE CASCADE
);
CREATE INDEX memory_terms_memory ON memory_terms (memory_id, org_id);
CALL protect('memory_terms', 'SELECT, INSERT, DELETE', '{agent} AND {sees}', '{agent} AND {owns}');
CREATE POLICY of_its_memory ON memory_terms AS RESTRICTIVE FOR INSERT TO app_user WITH CHECK (
    (SELECT (m.agent_id, m.actor_id) IS NOT DISTINCT FROM (memory_terms.agent_id, memory_terms.actor_id)
     FROM memories m WHERE m.org_id = memory_terms.org_id AND m.id = memory_id));

CREATE TABLE relationships (
    org_id uuid NOT NULL,
    source_id uuid NOT NULL,
    target_id uuid NOT NULL,
    kind text NOT NULL CHECK (kind IN
        ('supersedes', 'contradicts', 'specializes', 'generalizes', 'merged_from', 'derived_from')),
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (org_id, source_id, target_id, kind),
    FOREIGN KEY (org_id, source_id) REFERENCES memories ON DELETE CASCADE,
    FOREIGN KEY (org_id, target_id) REFERENCES memories ON DELETE CASCADE,
    CHECK (source_id <> target_id)
);
CREATE INDEX relationships_target ON relationships (target_id, org_id);
-- Both ends must be visible, and a writer must own one, or an end user could change what all see.
CALL protect('relationships', 'SELECT, INSERT, DELETE',
    '(SELECT true FROM memories m WHERE m.org_id = relationships.org_id AND m.id = source_id)
     AND (SELECT true FROM memories m WHERE m.org_id = relationships.org_id AND m.id = target_id)',
    '(SELECT ({owns} IS TRUE)::int FROM memories m WHERE m.org_id = relationships.org_id AND m.id = source_id)
     + (SELECT ({owns} IS TRUE)::int FROM memories m WHERE m.org_id = relationships.org_id AND m.id = target_id) > 0');
