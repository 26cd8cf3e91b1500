-- One schema for a single Postgres and for Citus. `memward migrate --distribute` replaces the first four
-- functions. The planner puts their bodies in place of each call, so a single Postgres pays nothing for them.

CREATE FUNCTION is_distributed() RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN false;

-- Sets something until the transaction ends, wherever its statements run.
CREATE FUNCTION set_local(name text, value text) RETURNS text LANGUAGE sql RETURN set_config(name, value, true);

-- What this transaction sees, in the numbers that the org's events carry.
CREATE FUNCTION outbox_snapshot(org uuid) RETURNS pg_snapshot LANGUAGE sql STABLE RETURN pg_current_snapshot();

-- Each node of Citus that holds orgs, with an id that leads to it.
CREATE FUNCTION nodes(known uuid[]) RETURNS TABLE (node integer, org uuid) LANGUAGE sql STABLE
BEGIN ATOMIC SELECT 0, NULL::uuid WHERE false; END;

-- A condition that Citus needs to find the shard, and that would lead a single Postgres to the wrong index.
CREATE FUNCTION for_citus(condition boolean) RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN condition OR NOT is_distributed();

-- On Citus, the copy of its shard that an org last wrote events to, and how many it has had.
ALTER TABLE orgs ADD home bigint, ADD era integer NOT NULL DEFAULT 0;

-- One node logs in to another as app_user. This must not depend on a tenant table, whose policies depend on it.
CREATE OR REPLACE FUNCTION is_admitted() RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN (is_distributed() AND session_user = 'app_user') OR session_user = ANY(gateway_logins())
    OR has_table_privilege(session_user, 'embedding_model'::regclass, 'TRUNCATE');

CREATE OR REPLACE FUNCTION enter_tenant(org uuid, key uuid, agent text, actor_hex text, timeout_ms integer, org_lock text,
    model_hex text DEFAULT NULL, model_size integer DEFAULT NULL) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    ignored text;
    settings text;
    key_ends timestamptz;
BEGIN
    IF pg_is_in_recovery() OR current_setting('default_transaction_read_only') = 'on' OR NOT pgvector_is_in_reach() THEN
        PERFORM require_model(NULL, NULL, false);
    END IF;
    IF is_distributed() THEN
        PERFORM keep_to_node(org, CASE org_lock WHEN 'none' THEN 2500 ELSE timeout_ms END);
    END IF;
    -- Plans are generic, so that none depends on a tenant's size, but Citus needs the org to choose a node.
    -- The key is looked up before any binding holds.
    ignored := set_local('app.current_org_id', org::text) || set_local('statement_timeout', timeout_ms::text)
        || set_local('idle_in_transaction_session_timeout', '60s')
        || set_local('plan_cache_mode', CASE WHEN is_distributed() THEN 'auto' ELSE 'force_generic_plan' END)
        || set_local('enable_seqscan', 'off') || set_local('jit', 'off')
        || set_local('app.agent_id', '*') || set_local('app.enforce_actor_isolation', 'off');
    IF org_lock <> 'none' THEN
        ignored := set_local('app.writer', 'gateway') || set_local('lock_timeout', timeout_ms::text);
        IF org_lock = 'shared' THEN
            PERFORM pg_advisory_xact_lock_shared(1, hashtext(org::text));
        ELSE
            PERFORM pg_advisory_xact_lock(1, hashtext(org::text));
            IF is_distributed() THEN
                PERFORM outwait_prepared(org);
            END IF;
        END IF;
    END IF;

    -- Citus cannot route an outer join whose condition is never true.
    SELECT o.settings::text, k.expires_at INTO settings, key_ends
    FROM orgs o LEFT JOIN api_keys k ON k.org_id = org AND k.id = coalesce(key, '00000000-0000-0000-0000-000000000000')
        AND k.revoked_at IS NULL AND (k.expires_at IS NULL OR k.expires_at > clock_timestamp())
    WHERE o.org_id = org AND (key IS NULL OR k.id IS NOT NULL) AND (model_hex IS NULL OR EXISTS (
        SELECT FROM embedding_model m WHERE m.only_row AND m.name = convert_from(decode(model_hex, 'hex'), 'UTF8')
            AND m.dimension = model_size AND (m.next_name IS NULL OR org_lock = 'none')));
    IF settings IS NULL THEN
        PERFORM require_model(model_hex, model_size, org_lock <> 'none');
    END IF;
    IF key_ends IS NOT NULL THEN
        ignored := set_local('app.key_expires_at', key_ends::text);
    END IF;

    IF agent <> '*' THEN
        ignored := set_local('app.read_agents', coalesce(
            (SELECT a.reads FROM agents a WHERE a.org_id = org AND a.id = nullif(nullif(agent, '*'), '')::uuid), '{}')::text);
    END IF;
    IF agent IS DISTINCT FROM '*' THEN
        ignored := set_local('app.agent_id', agent);
    END IF;
    IF actor_hex IS NOT NULL THEN
        ignored := set_local('app.actor_id', convert_from(decode(actor_hex, 'hex'), 'UTF8'))
            || set_local('app.enforce_actor_isolation', 'on');
    END IF;
    RETURN settings;
END $$;

CREATE OR REPLACE FUNCTION memories_with(org uuid, agent uuid, any_of jsonb, most bigint) RETURNS SETOF uuid
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    RETURN QUERY SELECT m.id FROM agents a, unnest(ARRAY[true, false]) is_shared, jsonb_array_elements(any_of) wanted, LATERAL (
        SELECT * FROM memories m WHERE (is_shared OR all_actors()) AND for_citus(m.org_id = org)
            AND facets(m.org_id, m.agent_id, m.actor_id IS NULL, m.tags, m.metadata, m.category, m.labels, m.status, m.key, m.role)
                @> jsonb_build_object(concat(a.org_id, a.id, is_shared), wanted) OFFSET 0) m
    WHERE a.org_id = org AND org = current_org() AND (all_agents() OR a.id = bound_agent() OR a.id = ANY(read_agents()))
        AND a.id BETWEEN coalesce(agent, '00000000-0000-0000-0000-000000000000') AND coalesce(agent, 'ffffffff-ffff-ffff-ffff-ffffffffffff')
        AND m.status <> 'quarantined'
    LIMIT most;
END $$;

CREATE OR REPLACE FUNCTION audit_entries_about(org uuid, subject uuid) RETURNS SETOF uuid
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    RETURN QUERY SELECT e.id FROM (SELECT * FROM audit_entries WHERE subjects @> ARRAY[subject] AND for_citus(org_id = org) OFFSET 0) e
    WHERE e.org_id = org AND org = current_org() AND all_agents() AND all_actors();
END $$;

-- On Citus a trigger cannot hand its transition table to another table, so there this takes inserts and deletes too.
CREATE OR REPLACE FUNCTION record_update() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    moved boolean := (NEW.org_id, NEW.id, NEW.agent_id, NEW.actor_id) IS DISTINCT FROM (OLD.org_id, OLD.id, OLD.agent_id, OLD.actor_id);
    old_bytes integer := stored_bytes(OLD.content, OLD.tags, OLD.metadata);
    is_news boolean := (NEW.session_id, NEW.status, NEW.pending, NEW.content, NEW.tags, NEW.metadata, NEW.category, NEW.labels,
            NEW.observed_at, NEW.expires_at, NEW.hot_rank)
        IS DISTINCT FROM (OLD.session_id, OLD.status, OLD.pending, OLD.content, OLD.tags, OLD.metadata, OLD.category, OLD.labels,
            OLD.observed_at, OLD.expires_at, OLD.hot_rank);
BEGIN
    IF moved AND TG_OP <> 'INSERT' THEN
        INSERT INTO memory_events (org_id, memory_id, agent_id, actor_id, kind, visible, bytes)
        VALUES (OLD.org_id, OLD.id, OLD.agent_id, OLD.actor_id, 'forgotten', OLD.status <> 'quarantined', -old_bytes);
    END IF;
    IF TG_OP = 'DELETE' THEN
        PERFORM FROM agents WHERE org_id = OLD.org_id AND id = OLD.agent_id;
        IF NOT FOUND THEN
            RETURN NULL;
        END IF;
    ELSE
        INSERT INTO memory_events (org_id, memory_id, agent_id, actor_id, kind, visible, bytes)
        VALUES (NEW.org_id, NEW.id, NEW.agent_id, NEW.actor_id, CASE WHEN moved THEN 'created' ELSE 'updated' END,
            (moved OR is_news) AND (NEW.status <> 'quarantined' OR (OLD.status <> 'quarantined' AND NOT moved)),
            stored_bytes(NEW.content, NEW.tags, NEW.metadata) - CASE WHEN moved THEN 0 ELSE old_bytes END);
    END IF;
    INSERT INTO memory_tallies (org_id, agent_id, actor_id, active, searchable, terms, stamp)
    SELECT OLD.org_id, OLD.agent_id, actor, -(OLD.status = 'active')::int, -1, -OLD.term_count, token_hash(OLD.cache_token)
    FROM unnest(ARRAY[OLD.actor_id, '']) actor WHERE OLD.status <> 'quarantined'
    UNION ALL
    SELECT NEW.org_id, NEW.agent_id, actor, (NEW.status = 'active')::int, 1, NEW.term_count, token_hash(NEW.cache_token)
    FROM unnest(ARRAY[NEW.actor_id, '']) actor WHERE NEW.status <> 'quarantined';
    RETURN NULL;
END $$;

-- What stands for an end user in the audit log, made when it is first needed.
CREATE FUNCTION pseudonym_of(org uuid, actor text) RETURNS uuid LANGUAGE plpgsql STRICT AS $$
DECLARE
    known uuid;
BEGIN
    SELECT pseudonym INTO known FROM audit_pseudonyms WHERE org_id = org AND actor_id = actor COLLATE "C" LIMIT 1;
    IF NOT FOUND THEN
        INSERT INTO audit_pseudonyms (org_id, actor_id) VALUES (org, actor) RETURNING pseudonym INTO known;
    END IF;
    RETURN known;
END $$;

-- The operators' records of an org may lie on another node, so its erasure deletes them in a transaction of their own.
DROP FUNCTION forget_target CASCADE;
GRANT DELETE ON sign_ups, break_glass_requests TO app_user;

-- One query, so that each node of Citus can run the same text on its shards. The first two parts are in the order of
-- an index that begins with the time, or the planner could choose one that begins with the org.
CREATE FUNCTION work_in_tables() RETURNS TABLE (org_id uuid, job text) LANGUAGE sql STABLE AS $$
    WITH RECURSIVE has_pending AS (
        (SELECT m.org_id FROM memories m WHERE m.pending ORDER BY 1 LIMIT 1)
        UNION ALL
        SELECT n.* FROM has_pending p, LATERAL (SELECT m.org_id FROM memories m WHERE m.pending AND m.org_id > p.org_id ORDER BY 1 LIMIT 1) n
    )
    SELECT DISTINCT e.org_id, 'outbox'
        FROM (SELECT e.org_id FROM memory_events e WHERE e.due_at > '-infinity' AND e.due_at <= now() ORDER BY e.due_at) e
    UNION ALL SELECT DISTINCT m.org_id, 'expiry'
        FROM (SELECT m.org_id FROM memories m WHERE m.expires_at > '-infinity' AND m.expires_at <= now() ORDER BY m.expires_at) m
    UNION ALL SELECT DISTINCT q.org_id, 'audit_seal' FROM audit_queue q
    UNION ALL SELECT DISTINCT v.org_id, 'vector_index' FROM vector_moves v
    UNION ALL SELECT DISTINCT e.org_id, 'erasure' FROM erasures e WHERE e.cache_cleared_at IS NULL
    UNION ALL SELECT DISTINCT r.org_id, 'retention' FROM retention_changes r
    UNION ALL SELECT DISTINCT e.org_id, 'extraction' FROM extractions e WHERE e.due_at <= now()
    UNION ALL (
        SELECT p.org_id, 'reprocess' FROM has_pending p WHERE (SELECT r.not_before > now() FROM reprocessing r WHERE r.org_id = p.org_id) IS NOT TRUE
        UNION SELECT r.org_id, 'reprocess' FROM reprocessing r WHERE r.after_id IS NOT NULL AND r.not_before <= now())
$$;
CREATE OR REPLACE FUNCTION due_work() RETURNS TABLE (org_id uuid, job text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    IF NOT is_admitted() THEN
        RETURN;
    ELSIF is_distributed() THEN
        RETURN QUERY SELECT * FROM work_in_shards();
    ELSE
        RETURN QUERY SELECT * FROM work_in_tables();
    END IF;
END $$;

-- Each credential that is live, by its place in the arguments, with a number that changes with its org's settings.
DROP FUNCTION credential_states;
CREATE FUNCTION credential_states(orgs uuid[], keys uuid[], pseudonyms uuid[]) RETURNS TABLE (nth bigint, state bigint)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET jit = off SET enable_seqscan = off
SET enable_hashjoin = off SET enable_mergejoin = off SET join_collapse_limit = 1 SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    IF NOT is_admitted() THEN
        RETURN;
    END IF;
    RETURN QUERY SELECT c.nth, jsonb_hash_extended(o.settings, 0)
    FROM unnest(orgs, keys, pseudonyms) WITH ORDINALITY c (org, key, pseudonym, nth)
    JOIN api_keys k ON k.org_id = c.org AND k.id = c.key JOIN orgs o ON o.org_id = k.org_id
    WHERE for_citus(o.org_id = ANY(orgs) AND k.org_id = ANY(orgs))
        AND k.revoked_at IS NULL AND (k.expires_at IS NULL OR k.expires_at > now())
        AND (c.pseudonym IS NULL OR (SELECT true FROM audit_pseudonyms p
            WHERE p.pseudonym = c.pseudonym AND p.org_id = k.org_id AND for_citus(p.org_id = ANY(orgs)) LIMIT 1));
END $$;
REVOKE ALL ON FUNCTION credential_states FROM PUBLIC;
GRANT EXECUTE ON FUNCTION credential_states TO app_user;

-- Who asks is checked apart from the query, which Citus would send to the workers with this node's OIDs in it.
CREATE OR REPLACE FUNCTION orgs_after(org uuid, after_time timestamptz, after_id uuid, most bigint) RETURNS SETOF uuid
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    IF org = operators_org() AND org = current_org() THEN
        RETURN QUERY SELECT o.org_id FROM orgs o
        WHERE o.org_id <> org AND (o.created_at, o.org_id) > (coalesce(after_time, '-infinity'), coalesce(after_id, org))
        ORDER BY o.created_at, o.org_id LIMIT most;
    END IF;
END $$;

-- Citus finds a shard only by a plain value.
CREATE OR REPLACE FUNCTION count_vote() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    org uuid := coalesce(NEW.org_id, OLD.org_id);
BEGIN
    UPDATE memories SET
        helpful_votes = greatest(0, helpful_votes + (NEW.helpful IS TRUE)::int - (OLD.helpful IS TRUE)::int),
        unhelpful_votes = greatest(0, unhelpful_votes + (NEW.helpful IS FALSE)::int - (OLD.helpful IS FALSE)::int)
    WHERE org_id = org AND id = coalesce(NEW.memory_id, OLD.memory_id);
    RETURN NULL;
END $$;

-- Gives a table's vectors a size, and keeps them in their rows. Citus does not pass the second part on to the shards.
CREATE PROCEDURE resize_vectors(tenant_table regclass, dimension integer, source name) LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    passes_on text := current_setting('citus.enable_ddl_propagation', true);
BEGIN
    EXECUTE format('ALTER TABLE %s ALTER embedding TYPE halfvec(%s) USING %I', tenant_table, dimension, source);
    PERFORM set_config('citus.enable_ddl_propagation', 'off', true) WHERE is_distributed();
    EXECUTE format('ALTER TABLE %s ALTER embedding SET STORAGE MAIN', tenant_table);
    PERFORM set_config('citus.enable_ddl_propagation', passes_on, true) WHERE is_distributed();
END $$;
REVOKE ALL ON PROCEDURE resize_vectors FROM PUBLIC;

CREATE OR REPLACE PROCEDURE rebuild_vector_index() LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    dimension integer := (SELECT atttypmod FROM pg_attribute WHERE attrelid = 'memories'::regclass AND attname = 'embedding');
BEGIN
    DROP INDEX IF EXISTS memory_vectors_nearest;
    TRUNCATE memory_vectors;
    CALL resize_vectors('memory_vectors', dimension, 'embedding');
    INSERT INTO memory_vectors SELECT org_id, id, agent_id, actor_id, embedding FROM memories WHERE indexed AND embedding IS NOT NULL;
    CREATE INDEX memory_vectors_nearest ON memory_vectors USING hnsw (embedding halfvec_ip_ops);
END $$;

-- Citus cannot route by a routine's parameters if that is written in plain SQL.
CREATE OR REPLACE PROCEDURE rescan_every_org(detector_version integer) LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO reprocessing (org_id, after_id, detector)
    SELECT org_id, '00000000-0000-0000-0000-000000000000'::uuid, detector_version FROM orgs
    ON CONFLICT (org_id) DO UPDATE SET after_id = excluded.after_id, after_revision = 0,
        detector = excluded.detector, lease = NULL, not_before = '-infinity';
END $$;

-- It looks at the orgs only if it must, so that a gateway starts while a node is down.
CREATE OR REPLACE FUNCTION oldest_secret() RETURNS SETOF org_secrets LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    IF is_admitted() AND NOT EXISTS (SELECT FROM secret_checks) THEN
        RETURN QUERY SELECT s.* FROM org_secrets s JOIN orgs o USING (org_id) ORDER BY o.created_at LIMIT 1;
    END IF;
END $$;
