-- Operators live in one reserved org. Its tables name other orgs, and hold none of their data.

CREATE FUNCTION operators_org() RETURNS uuid LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 'ffffffff-ffff-ffff-ffff-ffffffffffff'::uuid;

ALTER TABLE api_keys ADD CONSTRAINT operators_stand_apart CHECK (CASE
    WHEN org_id = operators_org()
    THEN person IS NOT NULL AND scopes <@ '{memory:admin:cross_tenant, breakglass:approve, org:provision}'
    ELSE NOT scopes && '{memory:admin:cross_tenant, breakglass:approve, org:provision}' END);

-- The id that each external id was given, written before the org is, so a retry finds the same one.
CREATE TABLE sign_ups (
    org_id uuid NOT NULL REFERENCES orgs ON DELETE CASCADE CHECK (org_id = operators_org()),
    external_id text COLLATE "C" NOT NULL,
    target uuid NOT NULL,
    PRIMARY KEY (org_id, external_id)
);
CREATE INDEX sign_ups_target ON sign_ups (target, org_id);
CALL protect('sign_ups', 'SELECT, INSERT', 'true', 'true');

-- Redeeming a request stores a short-lived key, with the same id, in the target org.
CREATE TABLE break_glass_requests (
    org_id uuid NOT NULL REFERENCES orgs ON DELETE CASCADE CHECK (org_id = operators_org()),
    id uuid NOT NULL,
    target uuid NOT NULL CHECK (target <> org_id),
    scopes text[] NOT NULL,
    reason text NOT NULL,
    seconds integer NOT NULL CHECK (seconds BETWEEN 1 AND 900),
    requested_by text NOT NULL,
    requested_at timestamptz NOT NULL DEFAULT now(),
    approved_by text CHECK (approved_by <> requested_by),
    -- When the grant ends. Null until it is redeemed.
    expires_at timestamptz CHECK (expires_at IS NULL OR approved_by IS NOT NULL),
    revoked_by text,
    PRIMARY KEY (org_id, id)
);
CALL protect('break_glass_requests', 'SELECT, INSERT, UPDATE (approved_by, expires_at, revoked_by)', 'true', 'true');

-- A foreign key may not cross orgs, and an erased org must leave nothing here either.
CREATE FUNCTION forget_target() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    DELETE FROM sign_ups WHERE org_id = operators_org() AND target = OLD.org_id;
    DELETE FROM break_glass_requests WHERE org_id = operators_org() AND target = OLD.org_id;
    RETURN NULL;
END $$;
REVOKE ALL ON FUNCTION forget_target FROM PUBLIC;
CREATE TRIGGER forget_target AFTER DELETE ON orgs FOR EACH ROW EXECUTE FUNCTION forget_target();
