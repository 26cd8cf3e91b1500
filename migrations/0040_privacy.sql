-- Quarantine, and the job that takes stored rows through the write path again.

CREATE INDEX memories_pending ON memories (org_id, id) WHERE pending;
CREATE INDEX memories_quarantined ON memories (org_id, id) WHERE status = 'quarantined';

-- The gateway never changes what a revision says, only whether it can be found.
GRANT UPDATE (verdict, embedding, term_count, terms, frequencies) ON memory_revisions TO app_user;

-- An approval is for the text that the reviewer released.
CREATE FUNCTION doubt_revision() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.verdict := '{"unchecked": true}';
    RETURN NEW;
END $$;
CREATE TRIGGER doubt BEFORE INSERT OR UPDATE OF content, tags, metadata, verdict ON memory_revisions FOR EACH ROW
    WHEN (current_setting('app.writer', true) IS DISTINCT FROM 'gateway') EXECUTE FUNCTION doubt_revision();

CREATE TABLE reprocessing (
    org_id uuid PRIMARY KEY REFERENCES orgs ON DELETE CASCADE,
    -- A batch holds no connection while it waits, so it holds this lease until `not_before`.
    lease uuid,
    -- When the next batch may start: after the lease, or after the pause that follows a failure.
    not_before timestamptz NOT NULL DEFAULT '-infinity',
    failures integer NOT NULL DEFAULT 0,
    -- How far the rescan has come. NULL: none is under way.
    after_id uuid,
    after_revision integer NOT NULL DEFAULT 0,
    -- What the rescan does beside the first tier.
    reindex boolean NOT NULL DEFAULT false,
    second_tier boolean NOT NULL DEFAULT false,
    -- Gateways with an older detector leave the org to the others.
    detector smallint NOT NULL DEFAULT 0
);
CREATE INDEX reprocessing_rescans ON reprocessing (not_before) WHERE after_id IS NOT NULL;
CALL protect('reprocessing', 'SELECT, INSERT, UPDATE', 'all_agents() AND all_actors()', 'all_agents() AND all_actors()');

-- Each release whose detector catches more calls this from a migration.
CREATE PROCEDURE rescan_every_org(detector_version integer) LANGUAGE sql BEGIN ATOMIC
    INSERT INTO reprocessing (org_id, after_id, detector)
    SELECT org_id, '00000000-0000-0000-0000-000000000000'::uuid, detector_version FROM orgs
    ON CONFLICT (org_id) DO UPDATE SET after_id = excluded.after_id, after_revision = 0,
        detector = excluded.detector, lease = NULL, not_before = '-infinity';
END;
REVOKE ALL ON PROCEDURE rescan_every_org FROM PUBLIC;
CALL rescan_every_org(1);
