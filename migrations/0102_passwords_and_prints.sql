-- Two new categories of personal data, and fingerprints of redacted values.

ALTER TABLE memories ADD prints text[] NOT NULL DEFAULT '{}' CHECK (array_position(prints, NULL) IS NULL);
ALTER TABLE memory_revisions ADD prints text[] NOT NULL DEFAULT '{}' CHECK (array_position(prints, NULL) IS NULL);
GRANT UPDATE (prints) ON memory_revisions TO app_user;

-- Each was part of other categories, so an org goes on treating it as it did the strictest of those.
UPDATE orgs SET settings = jsonb_set(settings, '{pii_policy}', (
    SELECT policy || jsonb_build_object(
        'actions', actions || jsonb_build_object(
            'password', (SELECT action FROM unnest('{reject, quarantine, redact, allow_private, allow}'::text[]) WITH ORDINALITY a (action, place)
                         WHERE action IN (coalesce(actions ->> 'api_key', 'redact'), coalesce(actions ->> 'url_with_token', 'redact'))
                         ORDER BY place LIMIT 1),
            'private_ip', coalesce(actions -> 'ip_address', '"redact"')),
        'changed_in', changed_in || jsonb_strip_nulls(jsonb_build_object(
            'password', greatest(changed_in -> 'api_key', changed_in -> 'url_with_token'), 'private_ip', changed_in -> 'ip_address')))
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
