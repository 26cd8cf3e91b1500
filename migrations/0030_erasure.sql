-- One row for each erasure: its progress while it runs, and its receipt afterwards.

-- No foreign key, because an org's receipt outlives the org.
CREATE TABLE erasures (
    org_id uuid NOT NULL,
    id uuid NOT NULL,
    kind text NOT NULL CHECK (kind IN ('actor', 'agent', 'org')),
    -- A keyed fingerprint of the actor's or agent's id, or the org's own id.
    subject uuid NOT NULL,
    -- The subject in clear, for only as long as the work needs it.
    agent_id uuid,
    actor_id text COLLATE "C" CHECK (actor_id <> ''),
    started_at timestamptz NOT NULL DEFAULT now(),
    -- When Postgres held nothing more of the subject, and when Redis confirmed the same.
    erased_at timestamptz,
    cache_cleared_at timestamptz,
    -- Each batch adds to these in the transaction that deletes it.
    memories bigint NOT NULL DEFAULT 0,
    revisions bigint NOT NULL DEFAULT 0,
    relationships bigint NOT NULL DEFAULT 0,
    credentials bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (org_id, id),
    -- A missing id must never come to mean "all".
    CHECK (erased_at IS NOT NULL
        OR ((kind = 'actor') = (actor_id IS NOT NULL) AND (kind = 'agent') = (agent_id IS NOT NULL)))
);
CREATE UNIQUE INDEX erasures_running ON erasures (org_id, subject) WHERE erased_at IS NULL;
CREATE INDEX erasures_unfinished ON erasures (org_id, erased_at) WHERE cache_cleared_at IS NULL;
CREATE INDEX erasures_subject ON erasures (subject, org_id);

-- To start one, a caller must reach all of the subject: an actor spans agents, and an agent actors.
CALL protect('erasures',
    'SELECT, INSERT, DELETE, UPDATE (agent_id, actor_id, erased_at, cache_cleared_at,
         memories, revisions, relationships, credentials)',
    '(agent_id IS NULL OR {agent}) AND {sees}', '{agent} AND {owns}');

-- An org cannot go without leaving its receipt, and the other receipts go only with the org.
GRANT DELETE ON orgs TO app_user;
CREATE POLICY leaves_a_receipt ON orgs AS RESTRICTIVE FOR DELETE TO app_user USING (
    EXISTS (SELECT FROM erasures e WHERE e.org_id = orgs.org_id AND e.subject = orgs.org_id AND e.kind = 'org'));
CREATE POLICY goes_with_its_org ON erasures AS RESTRICTIVE FOR DELETE TO app_user USING (
    kind <> 'org' AND NOT EXISTS (SELECT FROM orgs o WHERE o.org_id = erasures.org_id));
