-- The one thing the gateway may learn across orgs: which of them have background work waiting.
CREATE FUNCTION due_work() RETURNS TABLE (org_id uuid, job text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT SET jit = off
-- The outbox can grow a thousandfold between two runs of ANALYZE.
SET enable_seqscan = off AS $$
BEGIN
    RETURN QUERY
    -- Hops from org to org along the index, so a long outbox costs no more than a short one.
    WITH RECURSIVE first_due AS (
        (SELECT e.org_id, e.due_at FROM memory_events e WHERE e.due_at > '-infinity' ORDER BY 1, 2 LIMIT 1)
        UNION ALL
        SELECT n.* FROM first_due f, LATERAL (
            SELECT e.org_id, e.due_at FROM memory_events e
            WHERE e.org_id > f.org_id AND e.due_at > '-infinity' ORDER BY 1, 2 LIMIT 1) n
    )
    SELECT f.org_id, 'outbox' FROM first_due f WHERE f.due_at <= now();

    RETURN QUERY
    SELECT DISTINCT q.org_id, 'audit_seal' FROM audit_queue q;

    RETURN QUERY
    SELECT DISTINCT m.org_id, 'expiry' FROM memories m WHERE m.expires_at <= now();

    RETURN QUERY
    SELECT DISTINCT v.org_id, 'vector_index' FROM vector_moves v;

    RETURN QUERY
    SELECT DISTINCT e.org_id, 'erasure' FROM erasures e WHERE e.cache_cleared_at IS NULL;

    RETURN QUERY
    WITH RECURSIVE has_pending AS (
        (SELECT m.org_id FROM memories m WHERE m.pending ORDER BY 1 LIMIT 1)
        UNION ALL
        SELECT n.* FROM has_pending p, LATERAL (
            SELECT m.org_id FROM memories m WHERE m.pending AND m.org_id > p.org_id ORDER BY 1 LIMIT 1) n
    )
    SELECT p.org_id, 'reprocess' FROM has_pending p
    WHERE (SELECT r.not_before > now() FROM reprocessing r WHERE r.org_id = p.org_id) IS NOT TRUE
    UNION
    SELECT r.org_id, 'reprocess' FROM reprocessing r WHERE r.after_id IS NOT NULL AND r.not_before <= now();
END $$;
REVOKE ALL ON FUNCTION due_work FROM PUBLIC;
GRANT EXECUTE ON FUNCTION due_work TO app_user;
