-- Agents that read other agents and keep memories for a time; keys, turns, passages and extracted facts.

ALTER TABLE agents
    ADD reads uuid[] NOT NULL DEFAULT '{}',
    ADD retention_days integer CHECK (retention_days BETWEEN 1 AND 36500),
    ADD extract_facts boolean NOT NULL DEFAULT false;

ALTER TABLE memories
    ADD key text COLLATE "C",
    ADD role text CHECK (role IN ('user', 'assistant', 'system', 'tool')),
    ADD message_id text,
    -- A document is its passages, numbered from 1, and has no row of its own.
    ADD document_id uuid,
    ADD passage integer,
    -- A model made it from the turns that it is derived from.
    ADD extracted boolean NOT NULL DEFAULT false,
    -- Set while its agent has a retention period: when that began for it, and the expiry that its writer gave.
    ADD retained_from timestamptz,
    ADD own_expiry timestamptz;
CREATE INDEX memories_keys ON memories (org_id, agent_id, actor_id, key) WHERE key IS NOT NULL AND status = 'active';
CREATE INDEX memories_documents ON memories (org_id, document_id, passage) WHERE document_id IS NOT NULL;

-- Reading other agents -------------------------------------------------------------------------

CREATE FUNCTION read_agents() RETURNS uuid[] LANGUAGE sql STABLE PARALLEL SAFE
RETURN nullif(current_setting('app.read_agents', true), '')::uuid[];

CREATE OR REPLACE FUNCTION enter_tenant(org uuid, key uuid, agent text, actor_hex text, timeout_ms integer, org_lock text)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    ignored text;
BEGIN
    ignored := set_config('app.current_org_id', org::text, true);
    ignored := set_config('statement_timeout', timeout_ms::text, true);
    ignored := set_config('idle_in_transaction_session_timeout', '60s', true);
    -- One plan serves tenants of every size, so no statement may depend on an org's statistics.
    ignored := set_config('plan_cache_mode', 'force_generic_plan', true);
    ignored := set_config('enable_seqscan', 'off', true);
    ignored := set_config('jit', 'off', true);
    IF org_lock <> 'none' THEN
        ignored := set_config('app.writer', 'gateway', true);
        ignored := set_config('lock_timeout', timeout_ms::text, true);
        IF org_lock = 'shared' THEN
            PERFORM pg_advisory_xact_lock_shared(1, hashtext(org::text));
        ELSE
            PERFORM pg_advisory_xact_lock(1, hashtext(org::text));
        END IF;
    END IF;

    -- The key's own row may be wider than the request, so it is read before the bindings apply.
    ignored := set_config('app.agent_id', '*', true);
    ignored := set_config('app.enforce_actor_isolation', 'off', true);
    DECLARE
        settings text;
        key_ends timestamptz;
    BEGIN
        SELECT o.settings::text, k.expires_at INTO settings, key_ends
        FROM orgs o LEFT JOIN api_keys k ON k.org_id = org AND k.id = key AND k.revoked_at IS NULL
            AND (k.expires_at IS NULL OR k.expires_at > clock_timestamp())
        WHERE o.org_id = org AND (key IS NULL OR k.id IS NOT NULL);
        IF key_ends IS NOT NULL THEN
            ignored := set_config('app.key_expires_at', key_ends::text, true);
        END IF;
        IF agent <> '*' THEN
            ignored := set_config('app.read_agents', coalesce(
                (SELECT a.reads FROM agents a WHERE a.org_id = org AND a.id = nullif(nullif(agent, '*'), '')::uuid), '{}')::text, true);
        END IF;
        ignored := set_config('app.agent_id', agent, true);
        ignored := set_config('app.actor_id', coalesce(convert_from(decode(actor_hex, 'hex'), 'UTF8'), ''), true);
        ignored := set_config('app.enforce_actor_isolation', CASE WHEN actor_hex IS NULL THEN 'off' ELSE 'on' END, true);
        RETURN settings;
    END;
END $$;

DO $$
DECLARE
    own constant text := '(SELECT all_agents()) OR %1$s = (SELECT bound_agent())';
    others constant text := '%1$s = ANY((SELECT read_agents())::uuid[])';
    sees constant text := '(SELECT all_actors()) OR actor_id IS NULL OR actor_id = (SELECT bound_actor())';
    name text;
    memory text;
    is_own text;
BEGIN
    EXECUTE format('ALTER POLICY tenant_select ON agents USING (org_id = current_org() AND (%s OR %s))', format(own, 'id'), format(others, 'id'));
    FOREACH name IN ARRAY '{memories, memory_terms, memory_tallies, memory_events}'::text[] LOOP
        EXECUTE format('ALTER POLICY tenant_select ON %I USING (org_id = current_org() AND (%s OR (%s%s)) AND (%s))',
            name, format(own, 'agent_id'), format(others, 'agent_id'),
            -- What another agent has in quarantine is for its own reviewers.
            CASE name WHEN 'memories' THEN ' AND status <> ''quarantined''' END, sees);
    END LOOP;
    -- These tables' policies took a memory that can be seen for one of the caller's own agent.
    FOR name, memory IN VALUES ('relationships', 'source_id'), ('relationships', 'target_id'), ('memory_revisions', 'memory_id'),
        ('idempotency_records', 'memory_id'), ('memory_votes', 'memory_id'), ('escalations', 'incoming_id'), ('escalations', 'existing_id')
    LOOP
        is_own := format('(SELECT all_agents()) OR (SELECT m.agent_id = bound_agent() FROM memories m WHERE m.org_id = %I.org_id AND m.id = %I)', name, memory);
        EXECUTE format('CREATE POLICY %2$I ON %1$I AS RESTRICTIVE FOR INSERT TO app_user WITH CHECK (%5$s);
                        CREATE POLICY %3$I ON %1$I AS RESTRICTIVE FOR UPDATE TO app_user USING (%5$s);
                        CREATE POLICY %4$I ON %1$I AS RESTRICTIVE FOR DELETE TO app_user USING (%5$s)',
            name, 'inserts_own_' || memory, 'updates_own_' || memory, 'deletes_own_' || memory, is_own);
    END LOOP;
END $$;

-- An agent that is restored under the same id must be given to its readers anew.
CREATE FUNCTION drop_readers() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    UPDATE agents SET reads = array_remove(reads, OLD.id) WHERE org_id = OLD.org_id AND OLD.id = ANY(reads);
    RETURN NULL;
END $$;
CREATE TRIGGER drop_readers AFTER DELETE ON agents FOR EACH ROW EXECUTE FUNCTION drop_readers();

-- Keys -----------------------------------------------------------------------------------------

-- However a memory with a key becomes active, by a write, a release or a restore, the newest alone stays so.
CREATE FUNCTION keep_one_for_key() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    holders uuid[];
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended(ROW(NEW.org_id, NEW.agent_id, NEW.actor_id, NEW.key)::text, 0));
    SELECT array_agg(id ORDER BY created_at, id) INTO holders FROM (
        SELECT id, created_at FROM memories WHERE org_id = NEW.org_id AND agent_id = NEW.agent_id
            AND actor_id = NEW.actor_id AND key = NEW.key AND status = 'active'
        UNION ALL
        SELECT id, created_at FROM memories WHERE org_id = NEW.org_id AND agent_id = NEW.agent_id
            AND actor_id IS NULL AND NEW.actor_id IS NULL AND key = NEW.key AND status = 'active') both_kinds;
    FOR at IN 2..coalesce(cardinality(holders), 0) LOOP
        UPDATE memories SET status = 'superseded', superseded_at = greatest(now(), updated_at)
        WHERE org_id = NEW.org_id AND id = holders[at - 1] AND status = 'active';
        IF FOUND THEN
            INSERT INTO relationships (org_id, source_id, target_id, kind)
            VALUES (NEW.org_id, holders[at], holders[at - 1], 'supersedes') ON CONFLICT DO NOTHING;
        END IF;
    END LOOP;
    RETURN NULL;
END $$;
CREATE TRIGGER keep_one_for_key AFTER INSERT OR UPDATE OF key, status, agent_id, actor_id ON memories FOR EACH ROW
    WHEN (NEW.key IS NOT NULL AND NEW.status = 'active') EXECUTE FUNCTION keep_one_for_key();

-- Retention ------------------------------------------------------------------------------------

-- Every read goes by `expires_at`, so that is the earlier of the writer's expiry and the end of the agent's period.
CREATE FUNCTION retain_memory() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    days integer := (SELECT retention_days FROM agents WHERE org_id = NEW.org_id AND id = NEW.agent_id);
BEGIN
    IF days IS NULL AND NEW.retained_from IS NULL THEN
        RETURN NEW;
    END IF;
    -- What has expired never comes back.
    IF OLD.expires_at <= now() THEN
        RETURN NEW;
    END IF;
    IF OLD.retained_from IS NULL OR NEW.expires_at IS DISTINCT FROM OLD.expires_at THEN
        NEW.own_expiry := NEW.expires_at;
    END IF;
    NEW.retained_from := CASE WHEN days IS NOT NULL THEN greatest(NEW.retained_from, NEW.updated_at, CASE WHEN TG_OP = 'INSERT' THEN now() END) END;
    NEW.expires_at := least(NEW.own_expiry, NEW.retained_from + days * interval '24 hours');
    RETURN NEW;
END $$;
CREATE TRIGGER retain_memory BEFORE INSERT OR UPDATE OF expires_at, updated_at, retained_from, agent_id ON memories
    FOR EACH ROW EXECUTE FUNCTION retain_memory();

-- An agent whose period has changed, and the last of its memories that has been given the new one.
CREATE TABLE retention_changes (
    org_id uuid NOT NULL,
    agent_id uuid NOT NULL,
    after_time timestamptz,
    after_id uuid,
    PRIMARY KEY (org_id, agent_id),
    FOREIGN KEY (org_id, agent_id) REFERENCES agents ON DELETE CASCADE
);
CALL protect('retention_changes', 'SELECT, INSERT, UPDATE, DELETE', 'all_agents() AND all_actors()', 'all_agents() AND all_actors()');

-- Extraction -----------------------------------------------------------------------------------

-- Turns that a model is to draw facts from. It holds no text.
CREATE TABLE extractions (
    org_id uuid NOT NULL,
    id uuid NOT NULL,
    agent_id uuid NOT NULL,
    actor_id text COLLATE "C",
    turns uuid[] NOT NULL,
    facts uuid[] NOT NULL DEFAULT '{}',
    status text NOT NULL DEFAULT 'pending' CHECK (status IN ('pending', 'done', 'failed')),
    problem text,
    attempts integer NOT NULL DEFAULT 0,
    -- When the next attempt may begin, or when one that has ended is deleted.
    due_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (org_id, id),
    FOREIGN KEY (org_id, agent_id) REFERENCES agents ON DELETE CASCADE
);
CREATE INDEX extractions_due ON extractions (due_at, org_id);
CREATE INDEX extractions_pending ON extractions (org_id, agent_id, id) WHERE status = 'pending';
CALL protect('extractions', 'SELECT, INSERT, UPDATE, DELETE', '{agent} AND {sees}', '{agent} AND {owns}');

-- An edge goes when either end does. A fact goes with a turn that it came from, unless that has only expired.
CREATE FUNCTION forget_derived() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    DELETE FROM memories WHERE org_id = OLD.org_id AND id = OLD.source_id AND extracted;
    RETURN NULL;
END $$;
CREATE TRIGGER forget_derived AFTER DELETE ON relationships FOR EACH ROW
    WHEN (OLD.kind = 'derived_from' AND current_setting('app.expiring', true) IS DISTINCT FROM 'on') EXECUTE FUNCTION forget_derived();

CREATE OR REPLACE FUNCTION due_work() RETURNS TABLE (org_id uuid, job text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET jit = off SET enable_seqscan = off AS $$
BEGIN
    IF is_admitted() THEN
        RETURN QUERY SELECT * FROM work_of_all_orgs();
        RETURN QUERY SELECT DISTINCT r.org_id, 'retention' FROM retention_changes r;
        RETURN QUERY SELECT DISTINCT e.org_id, 'extraction' FROM extractions e WHERE e.due_at <= now();
    END IF;
END $$;
