-- Distributes every table that is not distributed yet. The caller's transaction holds them all locked meanwhile.

-- Citus allows no subquery in a policy. This gives the same condition with a function in place of each.
CREATE FUNCTION pg_temp.without_subqueries(tenant_table regclass, condition text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    start integer;
    subquery text;
    body text;
    columns text[];
    answer regtype;
    name text;
BEGIN
    condition := regexp_replace(condition, '\( SELECT (\w+\(\)) AS \w+\)', '\1', 'g');
    LOOP
        start := regexp_instr(condition, '(EXISTS )?\( SELECT');
        EXIT WHEN start = 0 OR start IS NULL;
        SELECT part INTO subquery FROM generate_series(9, length(condition)) size, substr(condition, start, size) part
        WHERE regexp_count(part, '\(') = regexp_count(part, '\)') ORDER BY size LIMIT 1;
        EXECUTE format('SELECT pg_typeof((SELECT %s FROM %s WHERE false))', subquery, tenant_table) INTO answer;
        columns := ARRAY(SELECT DISTINCT hit[1] FROM regexp_matches(subquery, '\m' || tenant_table || '\.(\w+)', 'g') hit ORDER BY 1);
        -- A query of one table, with no subquery, is the kind whose plan Citus keeps.
        body := CASE WHEN subquery LIKE 'EXISTS%' THEN regexp_replace(subquery, '^EXISTS \( SELECT(.*)\)$', 'PERFORM \1; RETURN FOUND;')
                     ELSE regexp_replace(subquery, '^\((.*)\)$', '\1 INTO answer; RETURN answer;') END;
        FOR nth IN 1..cardinality(columns) LOOP
            body := regexp_replace(body, '\m' || tenant_table || '\.' || columns[nth] || '\M', '$' || nth, 'g');
        END LOOP;
        name := 'policy_' || left(md5(body), 12);
        EXECUTE format('CREATE OR REPLACE FUNCTION %I(%s) RETURNS %s LANGUAGE plpgsql STABLE SET search_path FROM CURRENT
                        SET citus.allow_nested_distributed_execution = on AS %L', name,
            (SELECT string_agg(atttypid::regtype::text, ', ' ORDER BY array_position(columns, attname::text))
             FROM pg_attribute WHERE attrelid = tenant_table AND attname = ANY(columns)),
            answer, format('DECLARE answer %s; BEGIN %s END', answer, body));
        condition := replace(condition, subquery, format('%I(%s)', name, array_to_string(columns, ', ')));
    END LOOP;
    RETURN condition;
END $$;

-- Citus does not see which functions a policy or a function calls. This sends each one that needs nothing which the
-- workers lack. Triggers' functions name tables where the catalogue cannot see, so they wait for the last call.
CREATE PROCEDURE pg_temp.send_functions(with_triggers boolean) LANGUAGE plpgsql AS $$
BEGIN
    LOOP
        PERFORM create_distributed_function(oid) FROM pg_proc p
        WHERE pronamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'orgs'::regclass) AND pg_has_role(proowner, 'USAGE') AND prokind = 'f'
            AND (with_triggers OR (prorettype <> 'trigger'::regtype AND proname <> 'work_in_tables'))
            AND (tableoid, oid) NOT IN (SELECT classid, objid FROM pg_dist_object)
            AND NOT EXISTS (SELECT FROM pg_depend d LEFT JOIN pg_type t ON (t.tableoid, t.oid) = (refclassid, refobjid)
                WHERE (classid, objid) = (p.tableoid, p.oid) AND (deptype = 'e'
                    OR ((refclassid IN ('pg_proc'::regclass, 'pg_class'::regclass) OR typrelid <> 0)
                        AND coalesce(typrelid, refobjid) NOT IN (SELECT objid FROM pg_dist_object))));
        EXIT WHEN NOT FOUND;
    END LOOP;
END $$;

DO $$
DECLARE
    -- Orgs come first. A move locks shards in this order, and so must wait for the hook's lock before any other.
    tables regclass[] := ARRAY(SELECT polrelid::regclass FROM pg_policy JOIN pg_class c ON c.oid = polrelid
        WHERE polname = 'tenant_select' AND relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'orgs'::regclass)
            AND polrelid NOT IN (SELECT logicalrelid FROM pg_dist_partition) ORDER BY relname <> 'orgs', relname);
    one regclass;
    undo text[];
    redo text[];
    statement text;
BEGIN
    IF 'orgs'::regclass = ANY(tables) THEN
        DROP TRIGGER record_inserts ON memories;
        DROP TRIGGER record_deletes ON memories;
        CREATE TRIGGER record_others AFTER INSERT OR DELETE ON memories FOR EACH ROW EXECUTE FUNCTION record_update();
        CREATE TRIGGER place_org BEFORE INSERT ON orgs FOR EACH ROW EXECUTE FUNCTION place_org();
        CREATE TRIGGER place_event BEFORE INSERT ON memory_events FOR EACH ROW EXECUTE FUNCTION place_event();
        -- A move replicates by this. The primary key will not do, as it has a generated column.
        CREATE UNIQUE INDEX memory_tallies_identity ON memory_tallies (id, org_id);
        ALTER TABLE memory_tallies REPLICA IDENTITY USING INDEX memory_tallies_identity;
    END IF;

    -- Copying the rows must fire no trigger, and cannot be done under row-level security.
    SELECT array_agg(off), array_agg(back_on ORDER BY step) INTO undo, redo FROM (
        SELECT 1, format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
            format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid))
        FROM pg_constraint WHERE conrelid = ANY(tables) AND contype = 'f'
        UNION ALL
        SELECT 2, format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass), pg_get_triggerdef(oid)
        FROM pg_trigger WHERE tgrelid = ANY(tables) AND NOT tgisinternal
        UNION ALL
        SELECT 3, format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', t), format('ALTER TABLE %s FORCE ROW LEVEL SECURITY', t) FROM unnest(tables) t
    ) each (step, off, back_on);
    -- Citus copies a restrictive policy as a permissive one, which would let anyone past. So each joins the policy that it narrows.
    FOREACH statement IN ARRAY undo || ARRAY(
        SELECT concat(format('ALTER POLICY %I ON %s', min(polname::text) FILTER (WHERE polpermissive), polrelid::regclass),
            ' USING (' || pg_temp.without_subqueries(polrelid, string_agg('(' || pg_get_expr(polqual, polrelid) || ')', ' AND ' ORDER BY NOT polpermissive, polname)) || ')',
            ' WITH CHECK (' || pg_temp.without_subqueries(polrelid, string_agg('(' || pg_get_expr(coalesce(polwithcheck, polqual), polrelid) || ')', ' AND '
                ORDER BY NOT polpermissive, polname) FILTER (WHERE polcmd IN ('a', 'w'))) || ')')
        FROM pg_policy WHERE polrelid = ANY(tables) AND polname <> 'owner_all' GROUP BY polrelid, polcmd
    ) || ARRAY(SELECT format('DROP POLICY %I ON %s', polname, polrelid::regclass) FROM pg_policy WHERE polrelid = ANY(tables) AND NOT polpermissive)
    LOOP
        EXECUTE statement;
    END LOOP;

    SET LOCAL citus.enable_ddl_propagation = on;
    IF 'orgs'::regclass = ANY(tables) THEN
        PERFORM create_reference_table('embedding_model');
    END IF;
    CALL pg_temp.send_functions(false);
    IF 'orgs'::regclass = ANY(tables) THEN
        PERFORM create_reference_table('secret_checks');
    END IF;
    FOREACH one IN ARRAY tables LOOP
        PERFORM create_distributed_table(one, 'org_id', colocate_with => CASE one WHEN 'orgs'::regclass THEN 'none' ELSE 'orgs' END);
        -- Citus leaves the rows behind on the coordinator, where no erasure would reach them.
        PERFORM truncate_local_data_after_distributing_table(one);
    END LOOP;
    CALL pg_temp.send_functions(true);
    FOREACH statement IN ARRAY coalesce(redo, '{}') LOOP
        EXECUTE statement;
    END LOOP;
END $$;
