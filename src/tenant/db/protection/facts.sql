-- Everything that isolation rests on, each with the statement that makes it. A table's owner is
-- written {owner}, because a restore may give the tables to another role.
WITH RECURSIVE relations AS (
    SELECT c.*, c.oid::regclass::text AS relation,
           EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = 'org_id') AS has_org
    FROM pg_class c WHERE relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = to_regclass('orgs'))
), ours AS (
    SELECT oid FROM relations r
    WHERE relname IN ('_sqlx_migrations', 'embedding_model', 'expected_protection', 'secret_checks')
       OR EXISTS (SELECT FROM pg_policy WHERE polrelid = r.oid AND polname IN ('tenant_select', 'owner_all'))
    UNION
    -- Their sequences, and views of them in any schema, which read with their own owner's rights.
    SELECT c.oid FROM ours JOIN pg_depend d ON (refclassid, refobjid) = ('pg_class'::regclass, ours.oid)
    LEFT JOIN pg_rewrite w ON (classid, objid) = ('pg_rewrite'::regclass, w.oid)
    JOIN pg_class c ON c.oid = CASE classid WHEN 'pg_class'::regclass THEN objid ELSE ev_class END
    WHERE relkind IN ('S', 'v', 'm')
), owner AS (
    SELECT relowner AS id, relnamespace AS home FROM relations WHERE relname = 'orgs'
), granted AS (
    SELECT c.oid, c.oid::regclass::text AS relation, c.relowner, privilege, grantee,
           c.oid IN (SELECT oid FROM ours) AS is_ours, r.oid IS NOT NULL AS is_near, r.has_org
    FROM pg_class c LEFT JOIN relations r ON r.oid = c.oid,
    LATERAL (SELECT privilege_type, grantee FROM aclexplode(c.relacl)
             UNION ALL
             SELECT format('%s (%I)', privilege_type, attname), grantee
             FROM pg_attribute, aclexplode(attacl) WHERE attrelid = c.oid AND NOT attisdropped) given (privilege, grantee)
    WHERE c.oid IN (SELECT oid FROM relations UNION SELECT oid FROM ours)
)
SELECT 'policy' AS kind, relation, quote_ident(polname) AS name,
       concat(format('CREATE POLICY %I ON %s AS %s FOR %s TO ', polname, relation,
                     CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
                     CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
                                 WHEN 'd' THEN 'DELETE' ELSE 'ALL' END),
              (SELECT string_agg(who, ', ' ORDER BY who) FROM (
                   SELECT CASE id WHEN 0 THEN 'PUBLIC' WHEN relowner THEN '{owner}' ELSE id::regrole::text END
                   FROM unnest(polroles) id) roles (who)),
              ' USING (' || pg_get_expr(polqual, polrelid) || ')',
              ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')') AS definition
FROM pg_policy JOIN relations r ON r.oid = polrelid
UNION
SELECT 'grant', relation, format('%s ON %s TO %s', privilege, relation, who),
       format('GRANT %s ON %s TO %s', privilege, relation, who)
FROM granted, LATERAL (SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE 'app_user' END) named (who)
WHERE is_near AND (grantee = to_regrole('app_user')::oid OR (grantee = 0 AND has_org))
UNION
SELECT 'trigger', relation, quote_ident(tgname), pg_get_triggerdef(t.oid)
FROM pg_trigger t JOIN relations r ON r.oid = tgrelid WHERE NOT tgisinternal AND tgenabled IN ('O', 'A')
UNION
SELECT 'function', '', p.oid::regprocedure::text, pg_get_functiondef(p.oid)
FROM pg_proc p
WHERE pronamespace IN (SELECT relnamespace FROM relations) AND prokind = 'f'
  AND (prosecdef OR proname IN ('enter_tenant', 'set_local', 'is_distributed', 'for_citus', 'work_in_tables', 'work_in_shards') OR p.oid IN (
       SELECT refobjid FROM pg_depend WHERE classid = 'pg_policy'::regclass AND refclassid = 'pg_proc'::regclass))
UNION
SELECT 'way in', object, format('%s TO %s', what, who), format('REVOKE %s FROM %s CASCADE', what, who)
FROM (SELECT relation, format('%s ON %s', privilege, relation), grantee FROM granted, owner
      WHERE is_ours AND grantee NOT IN (relowner, owner.id)
        AND NOT (is_near AND (grantee = to_regrole('app_user')::oid OR (grantee = 0 AND has_org)))
      UNION ALL
      SELECT p.oid::regprocedure::text, format('EXECUTE ON ROUTINE %s', p.oid::regprocedure), grantee
      FROM owner, pg_proc p, aclexplode(coalesce(proacl, acldefault('f', proowner)))
      WHERE pronamespace = home AND grantee NOT IN (proowner, to_regrole('app_user')::oid) AND (grantee <> 0 OR prosecdef)
) found (object, what, grantee),
LATERAL (SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END) named (who)
UNION
-- Roles that need no grant. Superusers, and a provider's admin login, rule the cluster anyway.
SELECT 'way in', '', format('BYPASSRLS with pg_read_all_data or pg_write_all_data for %I', rolname), format('ALTER ROLE %I NOBYPASSRLS', rolname)
FROM pg_roles, owner WHERE rolbypassrls AND NOT (rolsuper OR rolcreaterole OR oid = owner.id)
  AND (pg_has_role(oid, 'pg_read_all_data', 'USAGE') OR pg_has_role(oid, 'pg_write_all_data', 'USAGE'))
UNION
-- Such a role has app_user's grants without becoming it, and so with no policy.
SELECT 'way in', '', format('BYPASSRLS with app_user for %I', rolname), format('ALTER ROLE %I NOBYPASSRLS', rolname)
FROM pg_roles, owner WHERE rolbypassrls AND NOT rolsuper AND pg_has_role(oid, to_regrole('app_user')::oid, 'USAGE')
  AND rolname <> 'app_user' AND NOT pg_has_role(oid, owner.id, 'USAGE')
UNION
SELECT 'way in', '', format('membership of the owner for %I', rolname), format('REVOKE %s FROM %I', roleid::regrole, rolname)
FROM owner JOIN pg_auth_members ON roleid = owner.id JOIN pg_roles r ON r.oid = member
WHERE NOT (rolsuper OR rolcreaterole) AND (inherit_option OR set_option)
