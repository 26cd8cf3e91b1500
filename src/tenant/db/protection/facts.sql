-- Everything that isolation rests on, each with the statement that makes it. A table's owner is
-- written {owner}, because a restore may give the tables to another role.
WITH relations AS (
    SELECT c.*, c.oid::regclass::text AS relation,
           EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = 'org_id') AS has_org
    FROM pg_class c WHERE relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = to_regclass('orgs'))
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
FROM relations r,
LATERAL (SELECT privilege_type, grantee FROM aclexplode(relacl)
         UNION ALL
         SELECT format('%s (%I)', privilege_type, attname), grantee
         FROM pg_attribute, aclexplode(attacl) WHERE attrelid = r.oid AND NOT attisdropped) granted (privilege, grantee),
LATERAL (SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE 'app_user' END) named (who)
WHERE grantee = to_regrole('app_user')::oid OR (grantee = 0 AND has_org)
UNION
SELECT 'trigger', relation, quote_ident(tgname), pg_get_triggerdef(t.oid)
FROM pg_trigger t JOIN relations r ON r.oid = tgrelid WHERE NOT tgisinternal AND tgenabled IN ('O', 'A')
UNION
SELECT 'function', '', p.oid::regprocedure::text, pg_get_functiondef(p.oid)
FROM pg_proc p
WHERE pronamespace IN (SELECT relnamespace FROM relations) AND prokind = 'f'
  AND (prosecdef OR proname = 'enter_tenant' OR p.oid IN (
       SELECT refobjid FROM pg_depend WHERE classid = 'pg_policy'::regclass AND refclassid = 'pg_proc'::regclass))
