-- Only this deployment's gateways reach its data, on the primary, and with its secret keys.

-- `migrate` rewrites this list. It is a function because a policy must not need a subquery.
CREATE FUNCTION gateway_logins() RETURNS name[] LANGUAGE sql STABLE PARALLEL SAFE
RETURN '{}'::name[];

-- app_user belongs to the cluster, so holding it proves nothing. SET ROLE leaves the session's
-- login as it was, and only the owner and superusers may truncate.
CREATE FUNCTION is_admitted() RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN session_user = ANY(gateway_logins()) OR has_table_privilege(session_user, 'orgs'::regclass, 'TRUNCATE');

-- Every policy compares with this, so any other login sees no row and can write none.
CREATE OR REPLACE FUNCTION current_org() RETURNS uuid LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN is_admitted() THEN nullif(current_setting('app.current_org_id', true), '')::uuid END;

ALTER FUNCTION due_work RENAME TO work_of_all_orgs;
REVOKE ALL ON FUNCTION work_of_all_orgs FROM app_user;
CREATE FUNCTION due_work() RETURNS TABLE (org_id uuid, job text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    RETURN QUERY SELECT * FROM work_of_all_orgs() WHERE is_admitted();
END $$;
REVOKE ALL ON FUNCTION due_work FROM PUBLIC;
GRANT EXECUTE ON FUNCTION due_work TO app_user;

-- An empty value wrapped by each secret key that a gateway has had as its current one.
CREATE TABLE secret_checks (wrapped bytea PRIMARY KEY);
ALTER TABLE secret_checks ENABLE ROW LEVEL SECURITY;
CREATE POLICY admitted ON secret_checks TO app_user USING (is_admitted());
GRANT SELECT, INSERT ON secret_checks TO app_user;

-- Stands in for those until the first is made. It is of no use without the key that wrapped it.
CREATE FUNCTION oldest_secret() RETURNS SETOF org_secrets
LANGUAGE sql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
    SELECT s.* FROM org_secrets s JOIN orgs o USING (org_id)
    WHERE is_admitted() AND NOT EXISTS (SELECT FROM secret_checks) ORDER BY o.created_at LIMIT 1
$$;
REVOKE ALL ON FUNCTION oldest_secret FROM PUBLIC;
GRANT EXECUTE ON FUNCTION oldest_secret TO app_user;

-- The first thing that the hook and the readiness check run.
CREATE OR REPLACE FUNCTION require_model(name_hex text, size integer, writes boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- Some providers demote a primary by making it read-only, and leave its connections open.
    IF pg_is_in_recovery() OR current_setting('default_transaction_read_only')::boolean THEN
        RAISE 'this server is not the primary' USING ERRCODE = 'read_only_sql_transaction';
    END IF;
    IF NOT is_admitted() THEN
        RAISE 'this login is not one of this deployment''s' USING ERRCODE = 'MW002';
    END IF;
    -- Managed Postgres keeps pgvector in a schema that a new login's search path lacks.
    IF to_regtype('halfvec') IS NULL THEN
        PERFORM set_config('search_path', concat(current_setting('search_path'), ', ', extnamespace::regnamespace), true)
        FROM pg_extension WHERE extname = 'vector';
    END IF;
    IF name_hex IS NOT NULL AND NOT EXISTS (
        SELECT FROM embedding_model
        WHERE name = convert_from(decode(name_hex, 'hex'), 'UTF8') AND dimension = size
          AND (next_name IS NULL OR NOT writes))
    THEN
        RAISE 'the embedding model has been switched' USING ERRCODE = 'MW001';
    END IF;
END $$;

-- The operator's key that a grant ends with.
ALTER TABLE break_glass_requests ADD redeemed_with uuid;
GRANT UPDATE (redeemed_with) ON break_glass_requests TO app_user;
