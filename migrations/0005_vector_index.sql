-- The vector index, which only large agents use.

CREATE INDEX memories_vectors ON memories USING hnsw (embedding halfvec_ip_ops) WHERE indexed;
-- Finds what a large agent has yet to put in, and what a small one has yet to take out.
CREATE INDEX memories_by_indexed ON memories (org_id, agent_id, indexed) WHERE updated_at > '-infinity';

-- An agent's indexed memories that are nearest to a vector, under the caller's own policies. It is
-- a function so that sorting can be ruled out for this query alone, which leaves only HNSW.
CREATE FUNCTION nearest_indexed(org uuid, agent uuid, target halfvec, wanted bigint, ef_search integer)
RETURNS SETOF uuid LANGUAGE plpgsql SET search_path FROM CURRENT SET enable_sort = off AS $$
BEGIN
    -- The graph is shared, so the scan goes on past other tenants' rows until it has enough.
    PERFORM set_config('hnsw.ef_search', ef_search::text, true),
        set_config('hnsw.iterative_scan', 'relaxed_order', true),
        set_config('hnsw.scan_mem_multiplier', '4', true);
    RETURN QUERY
    SELECT m.id FROM memories m WHERE m.indexed AND m.org_id = org AND m.agent_id = agent
    ORDER BY m.embedding <#> target LIMIT wanted;
END $$;

-- Agents with vectors to move into the index or out of it.
CREATE TABLE vector_moves (
    org_id uuid NOT NULL,
    agent_id uuid NOT NULL,
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    queued_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (org_id, agent_id, id),
    FOREIGN KEY (org_id, agent_id) REFERENCES agents ON DELETE CASCADE
);
CALL protect('vector_moves', 'SELECT, INSERT, DELETE', '{agent} AND all_actors()', '{agent} AND all_actors()');
