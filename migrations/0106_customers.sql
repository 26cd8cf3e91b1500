-- What an org has used, by day in UTC. The outbox job keeps `memories` and `bytes` as they stood after the
-- day's last change, with the day's peaks. They are NULL on a day with no change.
CREATE TABLE usage_days (
    org_id uuid NOT NULL REFERENCES orgs ON DELETE CASCADE,
    day date NOT NULL,
    memories_written bigint NOT NULL DEFAULT 0,
    searches bigint NOT NULL DEFAULT 0,
    model_tokens bigint NOT NULL DEFAULT 0,
    memories bigint,
    bytes bigint,
    peak_memories bigint,
    peak_bytes bigint,
    PRIMARY KEY (org_id, day)
);
CALL protect('usage_days', 'SELECT, INSERT, UPDATE', 'all_agents() AND all_actors()', 'all_agents() AND all_actors()');

-- What is stored counts as written on its day. Events that the job has yet to see will be counted by it.
WITH changes AS (
    SELECT org_id, least(created_at, now()) AS at, 1 AS written, 1 AS memories, stored_bytes(content, tags, metadata) AS bytes FROM memories
    UNION ALL
    SELECT org_id, now(), 0, CASE kind WHEN 'created' THEN -1 WHEN 'forgotten' THEN 1 ELSE 0 END, -bytes FROM memory_events JOIN orgs USING (org_id) WHERE sweeps < 2
    UNION ALL
    SELECT m.org_id, least(m.created_at, now()), -1, 0, 0 FROM memory_events e JOIN memories m ON (m.org_id, m.id) = (e.org_id, e.memory_id)
    WHERE e.sweeps < 2 AND e.kind = 'created'
), days AS (
    SELECT org_id, (at AT TIME ZONE 'UTC')::date AS day, sum(written) AS written,
        sum(sum(memories)) OVER so_far AS memories, sum(sum(bytes)) OVER so_far AS bytes
    FROM changes GROUP BY 1, 2 WINDOW so_far AS (PARTITION BY org_id ORDER BY (at AT TIME ZONE 'UTC')::date)
)
INSERT INTO usage_days (org_id, day, memories_written, memories, bytes, peak_memories, peak_bytes)
SELECT org_id, day, greatest(written, 0), memories, bytes, memories, bytes FROM days;

-- A quota is of the whole org, which a bound caller cannot see. This says only whether it is exceeded.
CREATE FUNCTION is_over_quota(org uuid) RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    IF org IS DISTINCT FROM current_org() THEN
        RETURN NULL;
    END IF;
    -- Held until the commit, so that the next writer's count has this one's rows.
    PERFORM pg_advisory_xact_lock(4, hashtext(org::text));
    RETURN (SELECT coalesce(sum(t.searchable), 0) FROM agents a, live_tallies(org, a.id, '+') t WHERE a.org_id = org)
        + (SELECT count(*) FROM memories m WHERE m.org_id = org AND m.status = 'quarantined')
        > (SELECT (o.settings ->> 'max_memories')::bigint FROM orgs o WHERE o.org_id = org);
END $$;

-- The ids of the customers' orgs, oldest first, for a transaction in the operators' own.
CREATE INDEX orgs_by_age ON orgs (created_at, org_id);
CREATE FUNCTION orgs_after(org uuid, after_time timestamptz, after_id uuid, most bigint) RETURNS SETOF uuid
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    RETURN QUERY SELECT o.org_id FROM orgs o
    WHERE org = operators_org() AND org = current_org() AND o.org_id <> org
        AND (o.created_at, o.org_id) > (coalesce(after_time, '-infinity'), coalesce(after_id, org))
    ORDER BY o.created_at, o.org_id LIMIT most;
END $$;

REVOKE ALL ON FUNCTION is_over_quota, orgs_after FROM PUBLIC;
GRANT EXECUTE ON FUNCTION is_over_quota, orgs_after TO app_user;

-- Lists in the order of change, and an end user's documents.
CREATE INDEX memories_changed ON memories (org_id, agent_id, updated_at, id) WHERE term_count >= 0;
CREATE INDEX memories_documents_of_actor ON memories (org_id, actor_id, document_id, passage) WHERE document_id IS NOT NULL AND passage > 0;
