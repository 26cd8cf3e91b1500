-- The forms that the schema's functions take on Citus, and those that only Citus needs.

CREATE OR REPLACE FUNCTION is_distributed() RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN true;

-- Citus passes on SET LOCAL, but not set_config. It passes on the whole message that the SET came in, so that is off until now.
CREATE OR REPLACE FUNCTION set_local(name text, value text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('citus.propagate_set_commands', 'local', true);
    EXECUTE format('SET LOCAL %I = %L', name, coalesce(value, ''));
    RETURN value;
END $$;

-- Nodes ----------------------------------------------------------------------------------------

CREATE OR REPLACE FUNCTION this_node() RETURNS integer LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT groupid FROM pg_dist_local_group);
END $$;

CREATE OR REPLACE FUNCTION node_of(org uuid) RETURNS integer LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    shard bigint := get_shard_id_for_distribution_column('orgs', org);
BEGIN
    RETURN (SELECT groupid FROM pg_dist_placement WHERE shardid = shard);
END $$;

-- The names of the shards that lie beside one of `orgs`.
CREATE OR REPLACE FUNCTION shards_beside(shard bigint) RETURNS TABLE (tenant_table regclass, name text)
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    RETURN QUERY SELECT logicalrelid, shard_name(logicalrelid, shardid) FROM pg_dist_shard JOIN pg_dist_partition USING (logicalrelid)
    WHERE (colocationid, shardminvalue) = (
        SELECT colocationid, shardminvalue FROM pg_dist_shard JOIN pg_dist_partition USING (logicalrelid) WHERE shardid = shard);
END $$;

-- The `known` ids are tried first, and then made-up ones. None of those falls in a shard that one org has to
-- itself, so a node with only such shards is asked. An erased org still has its receipt there.
CREATE OR REPLACE FUNCTION nodes(known uuid[]) RETURNS TABLE (node integer, org uuid)
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET citus.node_connection_timeout = '1s' AS $$
DECLARE
    shards bigint[];
BEGIN
    FOR node, shards IN SELECT groupid, array_agg(shardid) FROM pg_dist_shard JOIN pg_dist_placement USING (shardid)
        WHERE logicalrelid = 'orgs'::regclass AND is_admitted() GROUP BY 1
    LOOP
        SELECT id INTO org FROM (SELECT unnest(known) UNION ALL SELECT md5(generate_series(1, 1000)::text)::uuid) tried (id)
        WHERE get_shard_id_for_distribution_column('orgs', id) = ANY(shards) LIMIT 1;
        IF NOT FOUND THEN
            SELECT nullif(result, '')::uuid INTO org FROM pg_dist_node n, master_run_on_worker(ARRAY[nodename], ARRAY[nodeport], ARRAY(
                SELECT string_agg('SELECT org_id FROM ' || name, ' UNION ALL ') || ' LIMIT 1' FROM unnest(shards) shard, shards_beside(shard)
                WHERE tenant_table IN ('orgs'::regclass, 'erasures'::regclass)), false)
            WHERE groupid = node AND noderole = 'primary' AND success;
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;

-- The hook's part. The lock is the one that a move takes alone before it switches nodes, so a transaction has one node,
-- one snapshot and one set of locks from start to end.
CREATE OR REPLACE FUNCTION keep_to_node(org uuid, wait_ms integer) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    shard bigint;
BEGIN
    -- The policies run on the workers, which cannot tell who logged in here.
    IF NOT is_admitted() THEN
        PERFORM require_model(NULL, NULL, false);
    ELSIF NOT citus_is_coordinator() THEN
        RAISE 'this server is not the coordinator' USING ERRCODE = 'read_only_sql_transaction';
    END IF;
    PERFORM set_config('lock_timeout', wait_ms::text, true), set_config('citus.node_connection_timeout', '2s', true);
    BEGIN
        -- A shard that is split meanwhile gives way to another.
        WHILE shard IS DISTINCT FROM get_shard_id_for_distribution_column('orgs', org) LOOP
            shard := get_shard_id_for_distribution_column('orgs', org);
            PERFORM lock_shard_metadata(5, ARRAY[shard]);
        END LOOP;
    EXCEPTION WHEN lock_not_available THEN
        RAISE 'this org is being moved' USING ERRCODE = 'MW003';
    END;
    PERFORM set_local('citus.multi_task_query_log_level', 'error');
END $$;

CREATE OR REPLACE FUNCTION prepared_here(among text[]) RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT gid FROM pg_prepared_xacts WHERE database = current_database() AND (gid = ANY(among)) IS NOT FALSE);
END $$;

-- A write that was acknowledged as its worker died is only prepared there, and holds no lock here. Whoever needs every
-- earlier write to be over must wait until Citus has committed it.
CREATE OR REPLACE FUNCTION outwait_prepared(org uuid) RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    unfinished text[];
BEGIN
    FOR attempt IN 1..200 LOOP
        SELECT prepared_here(unfinished) INTO unfinished FROM (SELECT count(*) FROM orgs WHERE org_id = org) here;
        IF unfinished = '{}' THEN
            RETURN;
        END IF;
        PERFORM pg_sleep(0.01);
    END LOOP;
    RAISE 'this org''s node has a write to recover' USING ERRCODE = 'MW004';
END $$;

-- Background work ------------------------------------------------------------------------------

-- Runs the text of work_in_tables() on each of this node's shards, with plans that last as long as the connection.
CREATE OR REPLACE FUNCTION work_in_shards() RETURNS TABLE (org_id uuid, job text) LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    query text := (SELECT prosrc FROM pg_proc WHERE oid = 'work_in_tables'::regproc);
    prepared text[] := ARRAY(SELECT name FROM pg_prepared_statements);
    shard bigint;
    plan text;
BEGIN
    FOR shard IN SELECT shardid FROM pg_dist_shard JOIN pg_dist_placement USING (shardid) WHERE logicalrelid = 'orgs'::regclass AND groupid = this_node() LOOP
        plan := format('work_%s_%s', shard, md5(query));
        IF plan <> ALL(prepared) THEN
            EXECUTE format('PREPARE %I AS WITH %s SELECT * FROM (%s) due', plan, (
                SELECT string_agg(format('%I AS NOT MATERIALIZED (TABLE %s)', relname, name), ', ')
                FROM shards_beside(shard) JOIN pg_class c ON c.oid = tenant_table WHERE strpos(query, relname) > 0), query);
        END IF;
        RETURN QUERY EXECUTE format('EXECUTE %I', plan);
    END LOOP;
END $$;

-- A tally's floor is a transaction id, which means nothing on another node.
CREATE OR REPLACE FUNCTION live_tallies(org uuid, agent uuid, whose text) RETURNS SETOF memory_tallies
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET citus.allow_nested_distributed_execution = on AS $$
BEGIN
    RETURN QUERY SELECT * FROM memory_tallies t WHERE t.org_id = org AND t.agent_id = agent AND t.owner = whose;
END $$;

-- Events ---------------------------------------------------------------------------------------
--
-- Each node counts transactions and event ids for itself. So the first event that an org writes to a new copy of
-- its shard begins a new era, and both numbers carry the era above their lowest 44 bits. They then only ever grow.

CREATE OR REPLACE FUNCTION home_of(shard oid) RETURNS bigint LANGUAGE sql STABLE RETURN (this_node()::bigint << 32) + shard::bigint;

CREATE OR REPLACE FUNCTION in_era(era integer, number text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN ((era::bigint << 44) + number::bigint % (1::bigint << 44))::text;

CREATE OR REPLACE FUNCTION place_org() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    NEW.home := home_of(TG_RELID);
    RETURN NEW;
END $$;

-- It runs as the owner, because a bound caller may not update its org.
CREATE OR REPLACE FUNCTION place_event() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    org record;
BEGIN
    SELECT era, home, home_of(tableoid) AS here INTO org FROM orgs WHERE org_id = NEW.org_id;
    IF org.home IS DISTINCT FROM org.here THEN
        UPDATE orgs SET era = era + (home IS DISTINCT FROM org.here)::int, home = org.here WHERE org_id = NEW.org_id RETURNING era INTO org.era;
    END IF;
    NEW.xid := in_era(coalesce(org.era, 0), pg_current_xact_id()::text);
    -- The id that it came with may be from the coordinator's sequence.
    NEW.id := in_era(coalesce(org.era, 0), nextval('memory_events_id_seq')::text);
    RETURN NEW;
END $$;

-- Until a moved org has written, its snapshot sees all of the last era and none of the next.
CREATE OR REPLACE FUNCTION snapshot_in_era(era integer, home bigint, shard oid) RETURNS pg_snapshot
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    seen pg_snapshot := pg_current_snapshot();
BEGIN
    IF home IS DISTINCT FROM home_of(shard) THEN
        RETURN format('%1$s:%1$s:', in_era(era + 1, '3'));
    END IF;
    RETURN format('%s:%s:%s', in_era(era, pg_snapshot_xmin(seen)::text), in_era(era, pg_snapshot_xmax(seen)::text),
        (SELECT string_agg(in_era(era, running::text), ',' ORDER BY running) FROM pg_snapshot_xip(seen) running));
END $$;

CREATE OR REPLACE FUNCTION outbox_snapshot(org uuid) RETURNS pg_snapshot LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    seen pg_snapshot;
BEGIN
    SELECT snapshot_in_era(era, home, tableoid) INTO seen FROM orgs WHERE org_id = org;
    RETURN seen;
END $$;

-- For each of these orgs, its snapshot, and whether it has events that the one given for it did not see.
CREATE OR REPLACE FUNCTION news_of(orgs uuid[], seen pg_snapshot[]) RETURNS TABLE (org uuid, latest pg_snapshot, has_news boolean)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET jit = off SET enable_seqscan = off AS $$
BEGIN
    IF NOT is_admitted() THEN
        RETURN;
    END IF;
    RETURN QUERY SELECT o.org_id, snapshot_in_era(o.era, o.home, o.tableoid), (
        SELECT true FROM memory_events e WHERE e.org_id = o.org_id AND e.org_id = ANY(orgs) AND e.visible AND e.xid > '0'
            AND e.xid >= pg_snapshot_xmin(w.seen) AND NOT pg_visible_in_snapshot(e.xid, w.seen) LIMIT 1) IS TRUE
    FROM orgs o JOIN unnest(orgs, seen) w (org, seen) ON w.org = o.org_id WHERE o.org_id = ANY(orgs);
END $$;

REVOKE ALL ON FUNCTION nodes, keep_to_node, place_event, news_of FROM PUBLIC;
GRANT EXECUTE ON FUNCTION nodes, keep_to_node, news_of TO app_user;

-- These are called on a worker, and read its shards. With generic plans Citus could not tell which.
ALTER FUNCTION credential_states SET citus.allow_nested_distributed_execution = on SET plan_cache_mode = auto;
ALTER FUNCTION news_of SET citus.allow_nested_distributed_execution = on;
ALTER FUNCTION memories_with SET citus.allow_nested_distributed_execution = on;
ALTER FUNCTION audit_entries_about SET citus.allow_nested_distributed_execution = on;
ALTER FUNCTION is_over_quota SET citus.allow_nested_distributed_execution = on;
ALTER FUNCTION nearest_indexed SET citus.allow_nested_distributed_execution = on;
DO $$ BEGIN EXECUTE 'ALTER FUNCTION may_see SET search_path = ' || current_setting('search_path'); END $$;
-- The operators' list of orgs is the one request that goes to every node.
ALTER FUNCTION orgs_after SET citus.multi_task_query_log_level = off;
