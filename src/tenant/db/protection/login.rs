//! Whether this login, on this server, can do a gateway's work.

use sqlx::PgConnection;

use super::Flaw;

/// The first thing that stands in the way. Runs as the login itself.
pub async fn obstacle(connection: &mut PgConnection) -> sqlx::Result<Option<Flaw>> {
    let first = "SELECT problem, mend FROM quote_ident(session_user) login, LATERAL (VALUES
        (1, pg_is_in_recovery() OR current_setting('default_transaction_read_only')::boolean,
         'this Postgres is a standby, or read-only', 'give the URL of the primary'),
        (2, to_regclass('embedding_model') IS NULL, 'this database has not been set up', 'run `memward migrate`'),
        (3, pg_has_role(to_regrole('app_user')::oid, 'SET') IS NOT TRUE, format('the login %s cannot become app_user', login),
         'run `memward migrate` with this URL in MEMWARD_DATABASE_URL')
        UNION ALL
        SELECT 4, NOT has_schema_privilege(to_regrole('app_user')::oid, extnamespace, 'USAGE'),
            format('app_user may not use the schema %s, which holds pgvector', extnamespace::regnamespace),
            format('GRANT USAGE ON SCHEMA %s TO app_user', extnamespace::regnamespace)
        FROM pg_extension WHERE extname = 'vector') checks (rank, applies, problem, mend)
        WHERE applies ORDER BY rank LIMIT 1";
    let mut found = sqlx::query_as(first)
        .fetch_optional(&mut *connection)
        .await?;
    // A database that lacks the function lacks a migration, which is for the next check to say.
    let has_list = sqlx::query_scalar("SELECT to_regproc('is_admitted') IS NOT NULL");
    if found.is_none() && has_list.fetch_one(&mut *connection).await? {
        let stranger = "SELECT format('the login %I is not one of this deployment''s', session_user),
            'if it should be, run `memward migrate` with this URL in MEMWARD_DATABASE_URL' WHERE NOT is_admitted()";
        found = sqlx::query_as(stranger)
            .fetch_optional(&mut *connection)
            .await?;
    }
    if found.is_none() && super::is_distributed(connection).await? {
        let misplaced = "SELECT problem, mend FROM (VALUES
            (NOT citus_is_coordinator(), 'this is a worker of Citus', 'give the URL of the coordinator'),
            (current_setting('citus.propagate_set_commands') <> 'none',
             'citus.propagate_set_commands is not none, so Citus would send the whole hook to the workers',
             format('ALTER ROLE %I SET citus.propagate_set_commands = none', session_user))) checks (applies, problem, mend) WHERE applies";
        found = sqlx::query_as(misplaced).fetch_optional(connection).await?;
    }
    Ok(found.map(|(problem, mend)| Flaw::exposing(problem, mend)))
}

/// Whether the login could bypass row-level security if it did not drop to `app_user`.
pub async fn is_privileged(connection: &mut PgConnection) -> sqlx::Result<bool> {
    let select = "SELECT rolsuper OR rolbypassrls OR pg_has_role(relowner, 'MEMBER')
                  FROM pg_roles, pg_class c WHERE rolname = session_user AND c.oid = 'memories'::regclass";
    sqlx::query_scalar(select).fetch_one(connection).await
}
