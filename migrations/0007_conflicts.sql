-- Pairs of memories that seem to disagree, for someone to settle.

-- The postings of short memories, by actor, so that a write finds its own user's statements
-- without walking past anyone else's.
CREATE INDEX memory_terms_statements ON memory_terms (org_id, agent_id, term, actor_id, memory_id)
    WHERE term_count <= 16;

CREATE TABLE escalations (
    org_id uuid NOT NULL,
    id uuid NOT NULL,
    agent_id uuid NOT NULL,
    -- The memory whose write opened it, and the one that was there.
    incoming_id uuid NOT NULL,
    existing_id uuid NOT NULL,
    similarity double precision NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    resolved_at timestamptz,
    resolution text CHECK (resolution IN ('keep_both', 'supersede', 'dismiss')),
    PRIMARY KEY (org_id, id),
    FOREIGN KEY (org_id, incoming_id) REFERENCES memories ON DELETE CASCADE,
    FOREIGN KEY (org_id, existing_id) REFERENCES memories ON DELETE CASCADE,
    CHECK (incoming_id <> existing_id),
    CHECK ((resolution IS NULL) = (resolved_at IS NULL))
);
CREATE INDEX escalations_incoming ON escalations (incoming_id, org_id);
CREATE INDEX escalations_existing ON escalations (existing_id, org_id);
CREATE INDEX escalations_open ON escalations (org_id, id) WHERE resolution IS NULL;
CALL protect('escalations', 'SELECT, INSERT, UPDATE (resolution, resolved_at), DELETE',
    '{agent} AND (SELECT true FROM memories m WHERE m.org_id = escalations.org_id AND m.id = incoming_id)
     AND (SELECT true FROM memories m WHERE m.org_id = escalations.org_id AND m.id = existing_id)',
    '{agent} AND (SELECT {owns} FROM memories m WHERE m.org_id = escalations.org_id AND m.id = incoming_id)
     AND (SELECT {owns} FROM memories m WHERE m.org_id = escalations.org_id AND m.id = existing_id)');

-- An open escalation is about what its two ends said. It lapses with that, whoever made the change.
CREATE FUNCTION drop_open_escalations() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    -- Not `resolution IS NULL`, which would let the planner walk all of the org's open ones.
    DELETE FROM escalations WHERE org_id = OLD.org_id AND incoming_id = OLD.id AND resolved_at IS NULL;
    DELETE FROM escalations WHERE org_id = OLD.org_id AND existing_id = OLD.id AND resolved_at IS NULL;
    RETURN NULL;
END $$;
CREATE TRIGGER drop_open_escalations AFTER UPDATE OF content, category, status, agent_id, actor_id ON memories FOR EACH ROW
    WHEN (NEW.status = 'superseded' OR NEW.category NOT IN ('factual', 'preference')
        OR (NEW.content, NEW.agent_id, NEW.actor_id) IS DISTINCT FROM (OLD.content, OLD.agent_id, OLD.actor_id))
    EXECUTE FUNCTION drop_open_escalations();
