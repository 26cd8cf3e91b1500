-- Two new categories of personal data, and fingerprints of redacted values.

ALTER TABLE memories ADD prints text[] NOT NULL DEFAULT '{}' CHECK (array_position(prints, NULL) IS NULL);
ALTER TABLE memory_revisions ADD prints text[] NOT NULL DEFAULT '{}' CHECK (array_position(prints, NULL) IS NULL);
GRANT UPDATE (prints) ON memory_revisions TO app_user;

-- Each was part of another category, so an org goes on treating it as it did that one.
UPDATE orgs SET settings = jsonb_set(settings, '{pii_policy}', (
    SELECT policy || jsonb_build_object(
        'actions', actions || jsonb_build_object(
            'password', coalesce(actions -> 'api_key', '"redact"'), 'private_ip', coalesce(actions -> 'ip_address', '"redact"')),
        'changed_in', changed_in || jsonb_strip_nulls(jsonb_build_object(
            'password', changed_in -> 'api_key', 'private_ip', changed_in -> 'ip_address')))
    FROM coalesce(settings -> 'pii_policy', '{}') policy,
         coalesce(policy -> 'actions', '{}') actions, coalesce(policy -> 'changed_in', '{}') changed_in));

-- So does what its reviewers have approved. The text stays as the write path checked it.
SET LOCAL app.writer = 'gateway';
UPDATE memories SET verdict = jsonb_insert(verdict, '{approved, 0}', '"private_ip"') WHERE verdict -> 'approved' ? 'ip_address';
UPDATE memory_revisions SET verdict = jsonb_insert(verdict, '{approved, 0}', '"private_ip"') WHERE verdict -> 'approved' ? 'ip_address';
UPDATE memories SET verdict = jsonb_insert(verdict, '{approved, 0}', '"password"') WHERE verdict -> 'approved' ?| '{api_key, url_with_token}';
UPDATE memory_revisions SET verdict = jsonb_insert(verdict, '{approved, 0}', '"password"') WHERE verdict -> 'approved' ?| '{api_key, url_with_token}';
RESET app.writer;

CALL rescan_every_org(2);
