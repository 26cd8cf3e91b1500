-- What `serve` and `doctor` ask of every node, as app_user.

-- A digest of the policies and of the functions that they and the owner's rights rest on.
CREATE OR REPLACE FUNCTION protection_digest() RETURNS text LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    RETURN (SELECT md5(string_agg(part, '' ORDER BY part COLLATE "C")) FROM (
        SELECT ROW(tablename, policyname, permissive, roles, cmd, qual, with_check)::text FROM pg_policies
        WHERE to_regclass(format('%I.%I', schemaname, tablename)) IN (SELECT logicalrelid FROM pg_dist_partition)
        UNION ALL
        SELECT pg_get_functiondef(oid) FROM pg_proc WHERE prokind = 'f' AND (tableoid, oid) IN (SELECT classid, objid FROM pg_dist_object)) parts (part));
END $$;

CREATE OR REPLACE FUNCTION flaws_here(digest text) RETURNS TABLE (problem text, mend text, exposes boolean)
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET citus.show_shards_for_app_name_prefixes = '*' AS $$
DECLARE
    owner regrole := (SELECT relowner FROM pg_class WHERE oid = 'orgs'::regclass);
BEGIN
    -- A worker sees app_user whoever logged in, so only the right to connect keeps another deployment out.
    RETURN QUERY SELECT format('%I can become app_user and connect to this database, and is not admitted', rolname),
        format('REVOKE app_user FROM %I', rolname), true
    FROM pg_roles WHERE rolcanlogin AND pg_has_role(oid, 'app_user', 'MEMBER') AND has_database_privilege(oid, current_database(), 'CONNECT')
        AND rolname <> ALL(gateway_logins() || 'app_user'::name) AND NOT pg_has_role(oid, owner, 'USAGE');
    RETURN QUERY SELECT 'app_user can bypass row-level security', 'ALTER ROLE app_user NOSUPERUSER NOBYPASSRLS', true
    FROM pg_roles WHERE rolname = 'app_user' AND (rolsuper OR rolbypassrls);
    RETURN QUERY SELECT 'the policies or functions differ from the coordinator''s', 'SELECT start_metadata_sync_to_all_nodes(), then run `memward migrate`', true
    WHERE digest <> protection_digest();
    RETURN QUERY WITH protections AS (
        SELECT c.oid, ROW(relrowsecurity, relforcerowsecurity, ARRAY(
            SELECT ROW(polname, polcmd, polpermissive, polroles, pg_get_expr(polqual, c.oid), pg_get_expr(polwithcheck, c.oid))::text
            FROM pg_policy WHERE polrelid = c.oid ORDER BY polname))::text AS protection FROM pg_class c WHERE relkind = 'r')
    SELECT format('the shard %s is not protected as %s is', shard.oid::regclass, logicalrelid),
        format('give it the row-level security and the policies that %s has, or move the shard to another node', logicalrelid), true
    FROM pg_dist_shard JOIN pg_dist_placement USING (shardid) JOIN protections whole ON whole.oid = logicalrelid
    JOIN protections shard ON shard.oid = to_regclass(shard_name(logicalrelid, shardid))
    WHERE groupid = this_node() AND shard.protection <> whole.protection;

    -- Citus puts a statement's values into the text that it sends to a worker.
    RETURN QUERY SELECT format('with its %s, Postgres writes memory text to its log', name), format('set %s = %s', name, quiet[1]), true
    FROM (VALUES ('log_min_error_statement', '{panic}'::text[]), ('log_statement', '{none, ddl}'), ('log_min_duration_statement', '{-1}'),
        ('log_min_duration_sample', '{-1}'), ('log_transaction_sample_rate', '{0}'), ('auto_explain.log_min_duration', '{-1}')) logs (name, quiet)
    WHERE this_node() <> 0 AND current_setting(name, true) <> ALL(quiet);
    RETURN QUERY SELECT format('%s is not %s, so %s', name, wanted, harm), format('set %s = %s', name, wanted), false
    FROM (VALUES ('wal_level', 'logical', 'a shard cannot move while it is in use'),
        ('log_error_verbosity', 'terse', 'the log can quote memory text')) advice (name, wanted, harm)
    WHERE this_node() <> 0 AND current_setting(name) <> wanted;
    RETURN QUERY SELECT 'the owner lacks BYPASSRLS, so a shard that is in use would never finish moving here', format('ALTER ROLE %s BYPASSRLS', owner), false
    FROM pg_roles WHERE oid = owner AND this_node() <> 0 AND NOT (rolsuper OR rolbypassrls);
END $$;

CREATE OR REPLACE FUNCTION flaws_of_nodes() RETURNS TABLE (problem text, mend text, exposes boolean)
LANGUAGE plpgsql SET search_path FROM CURRENT SET citus.node_connection_timeout = '2s' AS $$
DECLARE
    worker record;
    key uuid;
BEGIN
    RETURN QUERY SELECT * FROM flaws_here(NULL);
    FOR worker IN SELECT format('%s:%s', nodename, nodeport) AS name, groupid, nodename, nodeport, hasmetadata AND metadatasynced AS has_metadata, success, result
        FROM pg_dist_node, master_run_on_worker(ARRAY[nodename], ARRAY[nodeport], ARRAY[
            format('SELECT json_agg(f) FROM %s.flaws_here(%L) f', quote_ident(current_schema), protection_digest())], false)
        WHERE groupid <> 0 AND isactive AND noderole = 'primary'
    LOOP
        IF NOT worker.has_metadata THEN
            RETURN QUERY SELECT format('%s lacks the metadata of Citus, which triggers need', worker.name),
                format('SELECT start_metadata_sync_to_node(%L, %s)', worker.nodename, worker.nodeport), true;
        ELSIF worker.success THEN
            RETURN QUERY SELECT format('on %s, %s', worker.name, f.problem), format('there, %s', f.mend), f.exposes
            FROM json_to_recordset(nullif(worker.result, '')::json) f (problem text, mend text, exposes boolean);
        ELSE
            -- A node that is down stops only its own orgs. One that lets nobody in is set up wrongly.
            BEGIN
                SELECT n.org INTO key FROM nodes('{}') n WHERE n.node = worker.groupid;
                PERFORM FROM orgs WHERE org_id = key;
            EXCEPTION WHEN OTHERS THEN
                worker.result := SQLERRM;
            END;
            exposes := worker.result ~ 'permitted to log in|pg_hba|password|permission denied';
            problem := format('%s does not answer as app_user: %s', worker.name, worker.result);
            mend := CASE WHEN exposes THEN 'give app_user LOGIN there, and let the other nodes in as app_user in its pg_hba.conf' ELSE 'start it, or promote its standby' END;
            RETURN NEXT;
        END IF;
    END LOOP;
END $$;
