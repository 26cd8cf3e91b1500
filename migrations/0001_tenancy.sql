-- Roles, the settings that policies read, and the tables that identify a tenant.

-- Roles belong to the cluster, so another database's migration may be making this one too.
DO $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = 'app_user') THEN
        CREATE ROLE app_user NOLOGIN NOINHERIT NOBYPASSRLS;
    END IF;
EXCEPTION WHEN duplicate_object OR unique_violation THEN NULL;
END $$;

-- The operator's commands enter an org through the same hook as the gateway.
DO $$
BEGIN
    IF NOT pg_has_role('app_user', 'SET') THEN
        GRANT app_user TO CURRENT_USER WITH INHERIT FALSE, SET TRUE;
    END IF;
END $$;

GRANT SELECT ON _sqlx_migrations TO app_user;

-- A setting is NULL on a new connection and '' on a reused one. Neither may widen anything.
CREATE FUNCTION current_org() RETURNS uuid LANGUAGE sql STABLE PARALLEL SAFE
RETURN nullif(current_setting('app.current_org_id', true), '')::uuid;

CREATE FUNCTION all_agents() RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN current_setting('app.agent_id', true) = '*';

CREATE FUNCTION bound_agent() RETURNS uuid LANGUAGE sql STABLE PARALLEL SAFE
RETURN nullif(nullif(current_setting('app.agent_id', true), ''), '*')::uuid;

CREATE FUNCTION all_actors() RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN current_setting('app.enforce_actor_isolation', true) = 'off';

CREATE FUNCTION bound_actor() RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
RETURN nullif(current_setting('app.actor_id', true), '');

-- Forces row-level security on a tenant table and gives it its policies. The org check is added
-- to both conditions. They may use these shorthands, whose subqueries run once a statement:
--   {agent}  the row's agent_id is within the caller's reach
--   {sees}   its actor_id is the caller's, or it has none
--   {owns}   its actor_id is the caller's
CREATE PROCEDURE protect(tenant_table regclass, privileges text, readable text, writable text)
LANGUAGE plpgsql AS $$
DECLARE
    conditions text[] := ARRAY[readable, writable];
BEGIN
    FOR i IN 1..2 LOOP
        conditions[i] := format('org_id = current_org() AND (%s)',
            replace(replace(replace(conditions[i],
                '{agent}', '((SELECT all_agents()) OR agent_id = (SELECT bound_agent()))'),
                '{sees}', '((SELECT all_actors()) OR actor_id IS NULL OR actor_id = (SELECT bound_actor()))'),
                '{owns}', '((SELECT all_actors()) OR actor_id = (SELECT bound_actor()))'));
    END LOOP;
    EXECUTE format($sql$
        ALTER TABLE %1$s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        GRANT %2$s ON %1$s TO app_user;
        CREATE POLICY tenant_select ON %1$s FOR SELECT TO app_user USING (%3$s);
        CREATE POLICY tenant_insert ON %1$s FOR INSERT TO app_user WITH CHECK (%4$s);
        CREATE POLICY tenant_update ON %1$s FOR UPDATE TO app_user USING (%4$s) WITH CHECK (%4$s);
        CREATE POLICY tenant_delete ON %1$s FOR DELETE TO app_user USING (%4$s);
        -- Forced security would otherwise blind the owner's backfills and dumps.
        CREATE POLICY owner_all ON %1$s TO CURRENT_USER USING (true) WITH CHECK (true);
    $sql$, tenant_table, privileges, conditions[1], conditions[2]);
END $$;
REVOKE ALL ON PROCEDURE protect FROM PUBLIC;

CREATE TABLE orgs (
    org_id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    name text NOT NULL,
    -- Handed to the gateway at the start of every transaction.
    settings jsonb NOT NULL DEFAULT '{}',
    created_at timestamptz NOT NULL DEFAULT now()
);
CALL protect('orgs', 'SELECT, INSERT, UPDATE', 'true', 'all_agents() AND all_actors()');

-- An org's keys for fingerprints and signatures, each made when first needed and wrapped by
-- MEMWARD_SECRET_KEYS, so that a dump of this table is of no use.
CREATE TABLE org_secrets (
    org_id uuid NOT NULL REFERENCES orgs ON DELETE CASCADE,
    purpose text NOT NULL,
    wrapped bytea NOT NULL,
    PRIMARY KEY (org_id, purpose)
);
CALL protect('org_secrets', 'SELECT, INSERT', 'true', 'true');

CREATE TABLE agents (
    org_id uuid NOT NULL REFERENCES orgs ON DELETE CASCADE,
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    name text COLLATE "C" NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (org_id, id),
    CONSTRAINT agents_name_key UNIQUE (org_id, name)
);
CALL protect('agents', 'SELECT, INSERT, UPDATE, DELETE',
    '(SELECT all_agents()) OR id = (SELECT bound_agent())',
    'all_agents() AND all_actors()');

CREATE TABLE api_keys (
    org_id uuid NOT NULL REFERENCES orgs ON DELETE CASCADE,
    id uuid NOT NULL,
    name text NOT NULL,
    secret_hash text NOT NULL,
    -- 32 bits of a digest of the 256-bit secret, which turn away a wrong one before the slow hash.
    secret_hint integer NOT NULL,
    scopes text[] NOT NULL,
    agent_id uuid,
    actor_id text COLLATE "C" CHECK (actor_id <> ''),
    created_at timestamptz NOT NULL DEFAULT now(),
    -- Empty means any address.
    allowed_cidrs cidr[] NOT NULL DEFAULT '{}',
    certificate bytea CHECK (length(certificate) = 32),
    -- The operator who holds it.
    person text,
    break_glass boolean NOT NULL DEFAULT false CHECK (NOT break_glass OR expires_at IS NOT NULL),
    -- Given out at sign-up, and never presented since.
    provisional boolean NOT NULL DEFAULT false,
    created_by uuid,
    replaced_by uuid,
    last_used_at timestamptz,
    expires_at timestamptz,
    revoked_at timestamptz,
    PRIMARY KEY (org_id, id),
    FOREIGN KEY (org_id, agent_id) REFERENCES agents ON DELETE CASCADE
);
CREATE INDEX api_keys_made_by ON api_keys (created_by, org_id) WHERE created_by IS NOT NULL;
CALL protect('api_keys', 'SELECT, INSERT, UPDATE, DELETE', '{agent} AND {owns}', '{agent} AND {owns}');

-- The database's half of the hook, called as app_user. Returns the org's settings, or NULL when
-- the org is gone or the key is no longer live. Every setting ends with the transaction.
--
-- Writers share a lock on the org, taken before the key and the settings are read. Whoever takes
-- it alone therefore knows that no write is running on what was true before.
CREATE FUNCTION enter_tenant(org uuid, key uuid, agent text, actor_hex text, timeout_ms integer, org_lock text)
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
        ignored := set_config('app.agent_id', agent, true);
        ignored := set_config('app.actor_id', coalesce(convert_from(decode(actor_hex, 'hex'), 'UTF8'), ''), true);
        ignored := set_config('app.enforce_actor_isolation', CASE WHEN actor_hex IS NULL THEN 'off' ELSE 'on' END, true);
        RETURN settings;
    END;
END $$;

-- Which model made the stored vectors: one row, no tenant data.
CREATE TABLE embedding_model (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    name text NOT NULL,
    dimension integer NOT NULL,
    -- Set while `memward reembed` is switching to another.
    next_name text,
    next_dimension integer
);
GRANT SELECT ON embedding_model TO app_user;
