-- The audit log. Writers only append entries; a sealer then gives each its place in the org's tree.

CREATE TABLE audit_entries (
    org_id uuid NOT NULL REFERENCES orgs ON DELETE CASCADE,
    id uuid NOT NULL,
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    action text NOT NULL,
    -- Who acted. No foreign keys: the log outlives keys, agents and memories.
    key_id uuid,
    person text,
    grant_id uuid,
    agent_id uuid,
    -- A pseudonym from audit_pseudonyms.
    actor uuid,
    subjects uuid[] NOT NULL,
    -- JSON, kept as text because its exact bytes are hashed.
    detail text NOT NULL,
    PRIMARY KEY (org_id, id)
);
-- The log tells of the whole org, so a bound caller adds to it and cannot read it.
CALL protect('audit_entries', 'SELECT, INSERT', 'all_agents() AND all_actors()', 'true');

-- Deleting an actor's rows here cuts the log's only tie to that person, and changes no entry.
-- Two first writes at once may give an actor two pseudonyms, which beats making them wait.
CREATE TABLE audit_pseudonyms (
    org_id uuid NOT NULL REFERENCES orgs ON DELETE CASCADE,
    actor_id text COLLATE "C" NOT NULL,
    pseudonym uuid NOT NULL DEFAULT gen_random_uuid(),
    PRIMARY KEY (org_id, actor_id, pseudonym)
);
CREATE INDEX audit_pseudonyms_reverse ON audit_pseudonyms (pseudonym, org_id);
CALL protect('audit_pseudonyms', 'SELECT, INSERT, DELETE', '{owns}', '{owns}');

-- Entries that are committed and not yet sealed. Being here, and not any number, is what marks
-- them, so one that commits late cannot be passed over.
CREATE TABLE audit_queue (
    org_id uuid NOT NULL REFERENCES orgs ON DELETE CASCADE,
    entry_id uuid NOT NULL,
    PRIMARY KEY (org_id, entry_id)
);
CALL protect('audit_queue', 'SELECT, INSERT, DELETE', 'all_agents() AND all_actors()', 'true');

CREATE FUNCTION queue_audit_entry() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO audit_queue VALUES (NEW.org_id, NEW.id);
    RETURN NULL;
END $$;
CREATE TRIGGER queue AFTER INSERT ON audit_entries FOR EACH ROW EXECUTE FUNCTION queue_audit_entry();

CREATE TABLE audit_seals (
    org_id uuid NOT NULL REFERENCES orgs ON DELETE CASCADE,
    position bigint NOT NULL,
    entry_id uuid NOT NULL,
    chain bytea NOT NULL,
    -- The hashes of the whole subtrees that end at this leaf: the leaf itself, then each larger one.
    subtrees bytea NOT NULL,
    PRIMARY KEY (org_id, position)
);
CREATE INDEX audit_seals_entry ON audit_seals (entry_id, org_id);
CALL protect('audit_seals', 'SELECT, INSERT', 'all_agents() AND all_actors()', 'all_agents() AND all_actors()');

CREATE TABLE audit_checkpoints (
    org_id uuid NOT NULL REFERENCES orgs ON DELETE CASCADE,
    size bigint NOT NULL,
    at timestamptz NOT NULL,
    root bytea NOT NULL,
    chain bytea NOT NULL,
    signature bytea NOT NULL,
    PRIMARY KEY (org_id, size)
);
CALL protect('audit_checkpoints', 'SELECT, INSERT', 'all_agents() AND all_actors()', 'all_agents() AND all_actors()');

-- The grants already keep app_user from changing the log; this holds for the owner too.
CREATE FUNCTION refuse_audit_change() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF TG_OP = 'DELETE' THEN
        IF NOT EXISTS (SELECT FROM orgs WHERE org_id = OLD.org_id) THEN
            RETURN OLD;
        END IF;
    END IF;
    RAISE insufficient_privilege USING MESSAGE = 'the audit log is append-only; it goes only with its org';
END $$;

DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{audit_entries, audit_seals, audit_checkpoints}'::text[] LOOP
        EXECUTE format('
            CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON %1$I FOR EACH ROW EXECUTE FUNCTION refuse_audit_change();
            CREATE TRIGGER never_emptied BEFORE TRUNCATE ON %1$I EXECUTE FUNCTION refuse_audit_change()', name);
    END LOOP;
END $$;
