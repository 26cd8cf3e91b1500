-- Who found a memory helpful: one vote for each end user, or for each key that acts for none.

CREATE TABLE memory_votes (
    org_id uuid NOT NULL,
    memory_id uuid NOT NULL,
    key_id uuid,
    helpful boolean NOT NULL,
    actor_id text COLLATE "C" CHECK (actor_id <> ''),
    CONSTRAINT memory_votes_voter UNIQUE NULLS NOT DISTINCT (org_id, memory_id, actor_id, key_id),
    FOREIGN KEY (org_id, memory_id) REFERENCES memories ON DELETE CASCADE,
    CHECK ((actor_id IS NULL) <> (key_id IS NULL))
);
-- No primary key can hold a null, and logical replication needs some identity.
ALTER TABLE memory_votes REPLICA IDENTITY FULL;
CREATE INDEX memory_votes_actor ON memory_votes (actor_id, org_id) WHERE actor_id IS NOT NULL;
-- An end user may vote on whatever it can read, and sees no vote but its own.
CALL protect('memory_votes', 'SELECT, INSERT, UPDATE (helpful), DELETE',
    '{owns} AND (SELECT true FROM memories m WHERE m.org_id = memory_votes.org_id AND m.id = memory_id)',
    '{owns} AND (SELECT true FROM memories m WHERE m.org_id = memory_votes.org_id AND m.id = memory_id)');

-- Runs as the owner, because a voter may not update a shared memory. It touches only the two
-- counts, of the one memory that the policies let the vote name.
CREATE FUNCTION count_vote() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    UPDATE memories SET
        helpful_votes = greatest(0, helpful_votes + (NEW.helpful IS TRUE)::int - (OLD.helpful IS TRUE)::int),
        unhelpful_votes = greatest(0, unhelpful_votes + (NEW.helpful IS FALSE)::int - (OLD.helpful IS FALSE)::int)
    WHERE org_id = coalesce(NEW.org_id, OLD.org_id) AND id = coalesce(NEW.memory_id, OLD.memory_id);
    RETURN NULL;
END $$;
REVOKE ALL ON FUNCTION count_vote FROM PUBLIC;
CREATE TRIGGER count_vote AFTER INSERT OR UPDATE OF helpful OR DELETE ON memory_votes
    FOR EACH ROW EXECUTE FUNCTION count_vote();
