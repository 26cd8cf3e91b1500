-- What a call costs no longer depends on other people's rows, or on rows that are dead.

CREATE FUNCTION pgvector_is_in_reach() RETURNS boolean LANGUAGE sql STABLE RETURN pg_type_is_visible('halfvec'::regtype);

-- The hook, now with the checks of require_model. That is called only to put a name to a failure.
DROP FUNCTION enter_tenant;
CREATE FUNCTION enter_tenant(org uuid, key uuid, agent text, actor_hex text, timeout_ms integer, org_lock text,
    model_hex text DEFAULT NULL, model_size integer DEFAULT NULL) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    ignored text;
    settings text;
    key_ends timestamptz;
BEGIN
    IF pg_is_in_recovery() OR current_setting('default_transaction_read_only') = 'on' OR NOT pgvector_is_in_reach() THEN
        PERFORM require_model(NULL, NULL, false);
    END IF;
    -- Plans are generic, so that none depends on a tenant's size. The key is looked up before any binding holds.
    ignored := set_config('app.current_org_id', org::text, true) || set_config('statement_timeout', timeout_ms::text, true)
        || set_config('idle_in_transaction_session_timeout', '60s', true) || set_config('plan_cache_mode', 'force_generic_plan', true)
        || set_config('enable_seqscan', 'off', true) || set_config('jit', 'off', true)
        || set_config('app.agent_id', '*', true) || set_config('app.enforce_actor_isolation', 'off', true);
    IF org_lock <> 'none' THEN
        ignored := set_config('app.writer', 'gateway', true) || set_config('lock_timeout', timeout_ms::text, true);
        IF org_lock = 'shared' THEN
            PERFORM pg_advisory_xact_lock_shared(1, hashtext(org::text));
        ELSE
            PERFORM pg_advisory_xact_lock(1, hashtext(org::text));
        END IF;
    END IF;

    SELECT o.settings::text, k.expires_at INTO settings, key_ends
    FROM orgs o LEFT JOIN api_keys k ON k.org_id = org AND k.id = key
        AND k.revoked_at IS NULL AND (k.expires_at IS NULL OR k.expires_at > clock_timestamp())
    WHERE o.org_id = org AND (key IS NULL OR k.id IS NOT NULL) AND (model_hex IS NULL OR EXISTS (
        SELECT FROM embedding_model m WHERE m.only_row AND m.name = convert_from(decode(model_hex, 'hex'), 'UTF8')
            AND m.dimension = model_size AND (m.next_name IS NULL OR org_lock = 'none')));
    IF settings IS NULL THEN
        PERFORM require_model(model_hex, model_size, org_lock <> 'none');
    END IF;
    IF key_ends IS NOT NULL THEN
        ignored := set_config('app.key_expires_at', key_ends::text, true);
    END IF;

    IF agent <> '*' THEN
        ignored := set_config('app.read_agents', coalesce(
            (SELECT a.reads FROM agents a WHERE a.org_id = org AND a.id = nullif(nullif(agent, '*'), '')::uuid), '{}')::text, true);
    END IF;
    IF agent IS DISTINCT FROM '*' THEN
        ignored := set_config('app.agent_id', agent, true);
    END IF;
    IF actor_hex IS NOT NULL THEN
        ignored := set_config('app.actor_id', convert_from(decode(actor_hex, 'hex'), 'UTF8'), true)
            || set_config('app.enforce_actor_isolation', 'on', true);
    END IF;
    RETURN settings;
END $$;

-- Tallies. Those whose actor_id is '' are of a whole agent, and only a caller who sees every actor sees them.
--
-- Folding leaves dead rows, which Postgres cannot clear while a backup holds a snapshot. So the row that
-- a fold leaves has a floor: no live tally of its partition is from an earlier transaction than that.
DELETE FROM memory_tallies;
ALTER TABLE memory_tallies DROP CONSTRAINT memory_tallies_partition,
    ADD owner text COLLATE "C" NOT NULL GENERATED ALWAYS AS (coalesce('+' || actor_id, '')) STORED,
    ADD xid xid8 NOT NULL DEFAULT pg_current_xact_id(), ADD floor xid8, REPLICA IDENTITY DEFAULT,
    ADD CONSTRAINT memory_tallies_partition PRIMARY KEY (org_id, agent_id, owner, xid, id);
INSERT INTO memory_tallies (org_id, agent_id, actor_id, active, searchable, terms, stamp)
SELECT org_id, agent_id, actor, count(*) FILTER (WHERE status = 'active'), count(*), sum(term_count), bit_xor(token_hash(cache_token))
FROM memories, unnest(ARRAY[actor_id, '']) actor WHERE status <> 'quarantined' GROUP BY 1, 2, 3;
ALTER POLICY tenant_insert ON memory_tallies WITH CHECK (org_id = current_org()
    AND ((SELECT all_agents()) OR agent_id = (SELECT bound_agent()))
    AND ((SELECT all_actors()) OR actor_id = '' OR actor_id = (SELECT bound_actor())));

-- A floor counts only in a row that its own transaction wrote. After a restore, transactions have other numbers.
CREATE FUNCTION live_tallies(org uuid, agent uuid, whose text) RETURNS SETOF memory_tallies LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM memory_tallies t WHERE t.org_id = org AND t.agent_id = agent AND t.owner = whose AND t.xid >= coalesce((
        SELECT CASE WHEN f.xmin = f.xid::xid THEN f.floor END FROM memory_tallies f
        WHERE f.org_id = org AND f.agent_id = agent AND f.owner = whose AND f.floor IS NOT NULL ORDER BY f.xid DESC LIMIT 1), '0');
END;

-- What the policies say of an agent and an actor, for tables of which a statement reads few rows. There a call
-- for each row costs less than setting up the policies' subqueries.
CREATE FUNCTION may_see(agent uuid, actor text) RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    IF (all_actors() OR actor IS NULL OR actor = bound_actor()) IS NOT TRUE THEN
        RETURN false;
    ELSIF all_agents() THEN
        RETURN true;
    END IF;
    RETURN agent = bound_agent() OR agent = ANY(read_agents());
END $$;
ALTER POLICY tenant_select ON agents USING (org_id = current_org() AND may_see(id, NULL));
ALTER POLICY tenant_select ON memory_tallies USING (org_id = current_org() AND may_see(agent_id, actor_id));

-- As JSON, the time and then a pair for each agent: its row, and for each owner its stamp, size, active memories
-- and terms. It reads these agents, or the named one, or else all that have any such memories.
CREATE FUNCTION read_stamps(org uuid, ids uuid[], name_hex text, with_reads boolean, owners_hex text[]) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    were_asked_for boolean := true;
    one uuid;
    hex text;
    sums json;
    each_owner text[];
    each_agent text[];
    agent json;
BEGIN
    IF ids IS NULL AND name_hex IS NULL THEN
        SELECT array_agg(a.id), false INTO ids, were_asked_for FROM agents a WHERE a.org_id = org;
    ELSIF ids IS NULL THEN
        SELECT a.id || a.reads INTO ids FROM agents a WHERE a.org_id = org AND a.name = convert_from(decode(name_hex, 'hex'), 'UTF8') COLLATE "C";
    ELSIF with_reads THEN
        SELECT a.id || a.reads INTO ids FROM agents a WHERE a.org_id = org AND a.id = ids[1];
    END IF;
    FOREACH one IN ARRAY coalesce(ids, '{}') LOOP
        each_owner := '{}';
        FOREACH hex IN ARRAY owners_hex LOOP
            hex := convert_from(decode(hex, 'hex'), 'UTF8');
            SELECT to_json(ARRAY[bit_xor(t.stamp), sum(t.searchable::int), sum(t.active::int), sum(t.terms)::bigint]) INTO sums
            FROM live_tallies(org, one, hex) t HAVING count(*) > 0;
            each_owner := each_owner || sums::text;
        END LOOP;
        CONTINUE WHEN NOT were_asked_for AND array_remove(each_owner, NULL) = '{}';
        SELECT to_json(a) INTO agent FROM agents a WHERE a.org_id = org AND a.id = one;
        CONTINUE WHEN NOT FOUND;
        each_agent := each_agent || concat('[', agent, ',[', array_to_string(each_owner, ',', 'null'), ']]');
    END LOOP;
    RETURN concat('[', to_json(now()), ',[', array_to_string(each_agent, ','), ']]');
END $$;

-- An event also says by how many bytes it changed what its org stores.
ALTER TABLE memory_events ADD bytes integer NOT NULL DEFAULT 0;
CREATE FUNCTION stored_bytes(content text, tags text[], metadata jsonb) RETURNS integer LANGUAGE sql STABLE PARALLEL SAFE
RETURN octet_length(content) + octet_length(array_to_string(tags, '')) + coalesce(octet_length(nullif(metadata, '{}')::text), 0);

CREATE OR REPLACE FUNCTION record_inserts() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO memory_events (org_id, memory_id, agent_id, actor_id, kind, visible, bytes)
    SELECT org_id, id, agent_id, actor_id, 'created', status <> 'quarantined', stored_bytes(content, tags, metadata) FROM added;
    INSERT INTO memory_tallies (org_id, agent_id, actor_id, active, searchable, terms, stamp)
    SELECT org_id, agent_id, actor, count(*) FILTER (WHERE status = 'active'), count(*), sum(term_count), bit_xor(token_hash(cache_token))
    FROM added, unnest(ARRAY[actor_id, '']) actor WHERE status <> 'quarantined' GROUP BY 1, 2, 3;
    RETURN NULL;
END $$;

-- When an agent is deleted, its tallies have gone before its memories do.
CREATE OR REPLACE FUNCTION record_deletes() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO memory_events (org_id, memory_id, agent_id, actor_id, kind, visible, bytes)
    SELECT org_id, id, agent_id, actor_id, 'forgotten', status <> 'quarantined', -stored_bytes(content, tags, metadata) FROM removed;
    INSERT INTO memory_tallies (org_id, agent_id, actor_id, active, searchable, terms, stamp)
    SELECT org_id, agent_id, actor, -count(*) FILTER (WHERE status = 'active'), -count(*), -sum(term_count), bit_xor(token_hash(cache_token))
    FROM removed r, unnest(ARRAY[actor_id, '']) actor WHERE status <> 'quarantined' GROUP BY 1, 2, 3
    HAVING (SELECT true FROM agents a WHERE a.org_id = r.org_id AND a.id = r.agent_id);
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION record_update() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    moved boolean := (NEW.org_id, NEW.id, NEW.agent_id, NEW.actor_id) IS DISTINCT FROM (OLD.org_id, OLD.id, OLD.agent_id, OLD.actor_id);
    old_bytes integer := stored_bytes(OLD.content, OLD.tags, OLD.metadata);
    is_news boolean := (NEW.session_id, NEW.status, NEW.pending, NEW.content, NEW.tags, NEW.metadata, NEW.category, NEW.labels,
            NEW.observed_at, NEW.expires_at, NEW.hot_rank)
        IS DISTINCT FROM (OLD.session_id, OLD.status, OLD.pending, OLD.content, OLD.tags, OLD.metadata, OLD.category, OLD.labels,
            OLD.observed_at, OLD.expires_at, OLD.hot_rank);
BEGIN
    IF moved THEN
        INSERT INTO memory_events (org_id, memory_id, agent_id, actor_id, kind, visible, bytes)
        VALUES (OLD.org_id, OLD.id, OLD.agent_id, OLD.actor_id, 'forgotten', OLD.status <> 'quarantined', -old_bytes);
    END IF;
    INSERT INTO memory_events (org_id, memory_id, agent_id, actor_id, kind, visible, bytes)
    VALUES (NEW.org_id, NEW.id, NEW.agent_id, NEW.actor_id, CASE WHEN moved THEN 'created' ELSE 'updated' END,
        (moved OR is_news) AND (NEW.status <> 'quarantined' OR (OLD.status <> 'quarantined' AND NOT moved)),
        stored_bytes(NEW.content, NEW.tags, NEW.metadata) - CASE WHEN moved THEN 0 ELSE old_bytes END);
    INSERT INTO memory_tallies (org_id, agent_id, actor_id, active, searchable, terms, stamp)
    SELECT OLD.org_id, OLD.agent_id, actor, -(OLD.status = 'active')::int, -1, -OLD.term_count, token_hash(OLD.cache_token)
    FROM unnest(ARRAY[OLD.actor_id, '']) actor WHERE OLD.status <> 'quarantined'
    UNION ALL
    SELECT NEW.org_id, NEW.agent_id, actor, (NEW.status = 'active')::int, 1, NEW.term_count, token_hash(NEW.cache_token)
    FROM unnest(ARRAY[NEW.actor_id, '']) actor WHERE NEW.status <> 'quarantined';
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION record_truncate() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO memory_events (org_id, memory_id, agent_id, actor_id, kind, visible, bytes)
    SELECT org_id, id, agent_id, actor_id, 'forgotten', status <> 'quarantined', -stored_bytes(content, tags, metadata) FROM memories;
    DELETE FROM memory_tallies;
    RETURN NULL;
END $$;

-- The vector index moves to a table of its own, so that a vote or a new tag no longer inserts into it.
CREATE TABLE memory_vectors (
    org_id uuid NOT NULL,
    memory_id uuid NOT NULL,
    agent_id uuid NOT NULL,
    actor_id text COLLATE "C",
    embedding halfvec NOT NULL,
    PRIMARY KEY (org_id, memory_id),
    FOREIGN KEY (org_id, memory_id) REFERENCES memories ON DELETE CASCADE
);
CALL protect('memory_vectors', 'SELECT, INSERT, DELETE',
    '({agent} OR agent_id = ANY((SELECT read_agents())::uuid[])) AND {sees}', '{agent} AND {owns}');
DROP INDEX memories_vectors;

-- Also for when the memories' vectors have changed their size.
CREATE PROCEDURE rebuild_vector_index() LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    DROP INDEX IF EXISTS memory_vectors_nearest;
    TRUNCATE memory_vectors;
    EXECUTE format('ALTER TABLE memory_vectors ALTER embedding TYPE %s, ALTER embedding SET STORAGE MAIN',
        (SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'memories'::regclass AND attname = 'embedding'));
    INSERT INTO memory_vectors SELECT org_id, id, agent_id, actor_id, embedding FROM memories WHERE indexed AND embedding IS NOT NULL;
    CREATE INDEX memory_vectors_nearest ON memory_vectors USING hnsw (embedding halfvec_ip_ops);
END $$;
REVOKE ALL ON PROCEDURE rebuild_vector_index FROM PUBLIC;
CALL rebuild_vector_index();

CREATE FUNCTION keep_vector() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF (NEW.indexed, NEW.agent_id, NEW.actor_id, NEW.embedding) IS DISTINCT FROM (OLD.indexed, OLD.agent_id, OLD.actor_id, OLD.embedding) THEN
        DELETE FROM memory_vectors WHERE org_id = OLD.org_id AND memory_id = OLD.id;
        IF NEW.indexed AND NEW.embedding IS NOT NULL THEN
            INSERT INTO memory_vectors VALUES (NEW.org_id, NEW.id, NEW.agent_id, NEW.actor_id, NEW.embedding);
        END IF;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER keep_vector AFTER UPDATE ON memories FOR EACH ROW WHEN (NEW.indexed OR OLD.indexed) EXECUTE FUNCTION keep_vector();
CREATE TRIGGER keep_first_vector AFTER INSERT ON memories FOR EACH ROW WHEN (NEW.indexed) EXECUTE FUNCTION keep_vector();

CREATE OR REPLACE FUNCTION nearest_indexed(org uuid, agent uuid, target halfvec, wanted bigint, ef_search integer) RETURNS SETOF uuid
LANGUAGE plpgsql SET search_path FROM CURRENT SET enable_sort = off AS $$
BEGIN
    PERFORM set_config('hnsw.ef_search', ef_search::text, true), set_config('hnsw.iterative_scan', 'relaxed_order', true),
        set_config('hnsw.scan_mem_multiplier', '4', true);
    RETURN QUERY SELECT v.memory_id FROM memory_vectors v WHERE v.org_id = org AND v.agent_id = agent ORDER BY v.embedding <#> target LIMIT wanted;
END $$;

-- What filters ask for, under a key that is the same only for one agent's shared, or its private, memories.
CREATE FUNCTION facets(org uuid, agent uuid, is_shared boolean, tags text[], metadata jsonb, category text, labels jsonb,
    status text, key text, role text) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    RETURN jsonb_build_object(concat(org, agent, is_shared), jsonb_build_object('metadata', metadata) || jsonb_strip_nulls(jsonb_build_object(
        'tags', tags, 'status', nullif(status, 'active'), 'key', key, 'role', role,
        'categories', CASE WHEN labels = '[]' THEN '[]' ELSE jsonb_path_query_array(labels, '$[*].category') END || to_jsonb(category))));
END $$;
-- A pending list would be read whole by every tenant's lookup.
CREATE INDEX memories_facets ON memories USING gin (
    facets(org_id, agent_id, actor_id IS NULL, tags, metadata, category, labels, status, key, role) jsonb_path_ops) WITH (fastupdate = off);

-- Row-level security lets no query use a GIN index, so this uses it for them. It gives only ids, of the
-- caller's own org and agents, and no private memory's to a caller who is bound to an actor.
CREATE FUNCTION memories_with(org uuid, agent uuid, any_of jsonb, most bigint) RETURNS SETOF uuid
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    RETURN QUERY SELECT m.id FROM agents a, unnest(ARRAY[true, false]) is_shared, jsonb_array_elements(any_of) wanted, LATERAL (
        SELECT * FROM memories m WHERE (is_shared OR all_actors())
            AND facets(m.org_id, m.agent_id, m.actor_id IS NULL, m.tags, m.metadata, m.category, m.labels, m.status, m.key, m.role)
                @> jsonb_build_object(concat(a.org_id, a.id, is_shared), wanted) OFFSET 0) m
    WHERE a.org_id = org AND org = current_org() AND (all_agents() OR a.id = bound_agent() OR a.id = ANY(read_agents()))
        AND a.id BETWEEN coalesce(agent, '00000000-0000-0000-0000-000000000000') AND coalesce(agent, 'ffffffff-ffff-ffff-ffff-ffffffffffff')
        AND m.status <> 'quarantined'
    LIMIT most;
END $$;

CREATE INDEX memories_observed ON memories (org_id, agent_id, observed_at, id) WHERE observed_at > '-infinity';
DROP INDEX memories_hot;
CREATE INDEX memories_hot_shared ON memories (org_id, agent_id, hot_rank, id) WHERE hot_rank > '-infinity' AND actor_id IS NULL;
CREATE INDEX memories_hot_private ON memories (org_id, agent_id, hot_rank, id) WHERE hot_rank > '-infinity' AND actor_id IS NOT NULL;

-- An end user's lists, without walking past other users' rows.
ALTER TABLE escalations ADD actor_id text COLLATE "C";
UPDATE escalations e SET actor_id = m.actor_id FROM memories m WHERE (m.org_id, m.id) = (e.org_id, e.incoming_id) AND m.actor_id IS NOT NULL;
CREATE FUNCTION own_escalation() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    NEW.actor_id := (SELECT actor_id FROM memories WHERE org_id = NEW.org_id AND id = NEW.incoming_id);
    RETURN NEW;
END $$;
CREATE TRIGGER own_escalation BEFORE INSERT ON escalations FOR EACH ROW EXECUTE FUNCTION own_escalation();
-- A settled one goes too once a memory has another owner, or it would go on naming the old one.
CREATE OR REPLACE FUNCTION drop_open_escalations() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    moved boolean := NEW.actor_id IS DISTINCT FROM OLD.actor_id;
BEGIN
    DELETE FROM escalations WHERE org_id = OLD.org_id AND incoming_id = OLD.id AND (resolved_at IS NULL OR moved);
    DELETE FROM escalations WHERE org_id = OLD.org_id AND existing_id = OLD.id AND (resolved_at IS NULL OR moved);
    RETURN NULL;
END $$;
CREATE INDEX escalations_of_actor ON escalations (org_id, actor_id, id);
CREATE INDEX extractions_of_actor ON extractions (org_id, actor_id, id);
CREATE INDEX api_keys_of_actor ON api_keys (org_id, actor_id, id) WHERE actor_id IS NOT NULL;
CREATE INDEX memories_quarantined_of_actor ON memories (org_id, actor_id, id) WHERE status = 'quarantined';

-- The audit log, by each thing that it can be filtered by.
CREATE INDEX audit_entries_by_time ON audit_entries (org_id, at, id) WHERE at > '-infinity';
CREATE INDEX audit_entries_by_action ON audit_entries (org_id, action, at, id) WHERE action <> '';
CREATE INDEX audit_entries_by_key ON audit_entries (org_id, key_id, at, id) WHERE key_id IS NOT NULL;
CREATE INDEX audit_entries_by_agent ON audit_entries (org_id, agent_id, at, id) WHERE agent_id IS NOT NULL;
CREATE INDEX audit_entries_by_actor ON audit_entries (org_id, actor, at, id) WHERE actor IS NOT NULL;
CREATE INDEX audit_entries_by_grant ON audit_entries (org_id, grant_id, at, id) WHERE grant_id IS NOT NULL;
CREATE INDEX audit_entries_by_subject ON audit_entries USING gin (subjects) WITH (fastupdate = off);
CREATE FUNCTION audit_entries_about(org uuid, subject uuid) RETURNS SETOF uuid
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    RETURN QUERY SELECT e.id FROM (SELECT * FROM audit_entries WHERE subjects @> ARRAY[subject] OFFSET 0) e
    WHERE e.org_id = org AND org = current_org() AND all_agents() AND all_actors();
END $$;

-- What looks across orgs reads only what is due or new, so an idle org costs nothing.
DROP INDEX memory_events_due;
CREATE INDEX memory_events_due ON memory_events (due_at, org_id) WHERE due_at > '-infinity';
CREATE INDEX memory_events_of_all_orgs ON memory_events (xid, org_id) WHERE visible AND sweeps >= 0;
CREATE INDEX memories_expired ON memories (expires_at, org_id) WHERE expires_at > '-infinity';

CREATE OR REPLACE FUNCTION due_work() RETURNS TABLE (org_id uuid, job text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    IF NOT is_admitted() THEN
        RETURN;
    END IF;
    -- In the order of an index that begins with the time, or the planner could choose one that begins with the org.
    RETURN QUERY SELECT DISTINCT e.org_id, 'outbox'
        FROM (SELECT e.org_id FROM memory_events e WHERE e.due_at > '-infinity' AND e.due_at <= now() ORDER BY e.due_at) e;
    RETURN QUERY SELECT DISTINCT m.org_id, 'expiry'
        FROM (SELECT m.org_id FROM memories m WHERE m.expires_at > '-infinity' AND m.expires_at <= now() ORDER BY m.expires_at) m;
    RETURN QUERY SELECT DISTINCT q.org_id, 'audit_seal' FROM audit_queue q;
    RETURN QUERY SELECT DISTINCT v.org_id, 'vector_index' FROM vector_moves v;
    RETURN QUERY SELECT DISTINCT e.org_id, 'erasure' FROM erasures e WHERE e.cache_cleared_at IS NULL;
    RETURN QUERY SELECT DISTINCT r.org_id, 'retention' FROM retention_changes r;
    RETURN QUERY SELECT DISTINCT e.org_id, 'extraction' FROM extractions e WHERE e.due_at <= now();
    RETURN QUERY WITH RECURSIVE has_pending AS (
        (SELECT m.org_id FROM memories m WHERE m.pending ORDER BY 1 LIMIT 1)
        UNION ALL
        SELECT n.* FROM has_pending p, LATERAL (SELECT m.org_id FROM memories m WHERE m.pending AND m.org_id > p.org_id ORDER BY 1 LIMIT 1) n
    )
    SELECT p.org_id, 'reprocess' FROM has_pending p WHERE (SELECT r.not_before > now() FROM reprocessing r WHERE r.org_id = p.org_id) IS NOT TRUE
    UNION SELECT r.org_id, 'reprocess' FROM reprocessing r WHERE r.after_id IS NOT NULL AND r.not_before <= now();
END $$;
DROP FUNCTION work_of_all_orgs;

-- The orgs that have events which this snapshot did not see.
CREATE FUNCTION orgs_with_events(seen pg_snapshot) RETURNS uuid[]
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET jit = off SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(
        SELECT org_id FROM memory_events WHERE is_admitted() AND visible AND sweeps >= 0 AND xid >= pg_snapshot_xmax(seen)
        UNION SELECT org_id FROM memory_events WHERE is_admitted() AND visible AND sweeps >= 0 AND xid = ANY(ARRAY(SELECT pg_snapshot_xip(seen))));
END $$;

-- For each credential, NULL if it has ended, and otherwise a number that changes with its org's settings.
CREATE FUNCTION credential_states(orgs uuid[], keys uuid[], pseudonyms uuid[]) RETURNS SETOF bigint
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET jit = off SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY SELECT (
        SELECT jsonb_hash_extended(o.settings, 0) FROM orgs o, api_keys k
        WHERE o.org_id = c.org AND k.org_id = c.org AND k.id = c.key AND k.revoked_at IS NULL AND (k.expires_at IS NULL OR k.expires_at > now())
            AND (c.pseudonym IS NULL OR (SELECT true FROM audit_pseudonyms p WHERE p.pseudonym = c.pseudonym AND p.org_id = c.org LIMIT 1)))
    FROM unnest(orgs, keys, pseudonyms) c (org, key, pseudonym) WHERE is_admitted();
END $$;

REVOKE ALL ON FUNCTION memories_with, audit_entries_about, orgs_with_events, credential_states FROM PUBLIC;
GRANT EXECUTE ON FUNCTION memories_with, audit_entries_about, orgs_with_events, credential_states TO app_user;
