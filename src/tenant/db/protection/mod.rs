//! Checks that the database still keeps tenants apart the way the migrations set it up to.

mod facts;
mod login;
mod probe;

use sqlx::PgConnection;

pub use self::{
    facts::Facts,
    login::{is_privileged, obstacle},
    probe::probe,
};
use crate::tenant::protection::facts::essence;

/// Something that is wrong, and what puts it right.
#[derive(Debug)]
pub struct Flaw {
    pub problem: String,
    pub mend: String,
    /// Whether it could expose a tenant's data, in which case the gateway does not start.
    pub exposes: bool,
}

impl Flaw {
    fn exposing(problem: String, mend: String) -> Self {
        Self {
            problem,
            mend,
            exposes: true,
        }
    }
}

/// A table with an `org_id` that the migrations protected, or that `app_user` can reach.
struct Table {
    name: String,
    owner: String,
    is_forced: bool,
    is_readable: bool,
    app_user_owns: bool,
}

async fn tenant_tables(tx: &mut PgConnection) -> sqlx::Result<Vec<Table>> {
    let rows: Vec<(String, String, bool, bool, bool)> = sqlx::query_as(
        "SELECT c.oid::regclass::text, relowner::regrole::text, relrowsecurity AND relforcerowsecurity,
                has_column_privilege('app_user', c.oid, attnum, 'SELECT'), pg_has_role('app_user', relowner, 'MEMBER')
         FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attname = 'org_id'
         WHERE relkind IN ('r', 'p') AND relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'orgs'::regclass)
           AND (quote_ident(relname) IN (SELECT relation FROM expected_protection WHERE kind = 'policy')
                OR has_any_column_privilege('app_user', c.oid, 'SELECT, INSERT, UPDATE')
                OR has_table_privilege('app_user', c.oid, 'DELETE, TRUNCATE'))
         ORDER BY 1",
    ).fetch_all(tx).await?;
    let table = |(name, owner, is_forced, is_readable, app_user_owns)| Table {
        name,
        owner,
        is_forced,
        is_readable,
        app_user_owns,
    };
    Ok(rows.into_iter().map(table).collect())
}

/// Whether Citus has the tables, going by its own catalogue.
pub async fn is_distributed(connection: &mut PgConnection) -> sqlx::Result<bool> {
    let has_citus = sqlx::query_scalar("SELECT to_regclass('pg_dist_partition') IS NOT NULL");
    let has_orgs = sqlx::query_scalar(
        "SELECT EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = to_regclass('orgs'))",
    );
    Ok(has_citus.fetch_one(&mut *connection).await? && has_orgs.fetch_one(connection).await?)
}

/// Compares roles, tables and policies with what they should be. Must run inside a transaction.
pub async fn examine(tx: &mut PgConnection) -> sqlx::Result<Vec<Flaw>> {
    let powers: Vec<(String, String)> = sqlx::query_as(
        "SELECT 'app_user has ' || power, 'ALTER ROLE app_user NO' || power
         FROM pg_roles, LATERAL (VALUES ('SUPERUSER', rolsuper), ('BYPASSRLS', rolbypassrls),
             ('CREATEROLE', rolcreaterole), ('REPLICATION', rolreplication)) powers (power, is_held)
         WHERE rolname = 'app_user' AND is_held
         UNION
         SELECT format('app_user is a member of %s', roleid::regrole), format('REVOKE %s FROM app_user', roleid::regrole)
         FROM pg_auth_members WHERE member = 'app_user'::regrole",
    ).fetch_all(&mut *tx).await?;
    let mut flaws: Vec<_> = powers
        .into_iter()
        .map(|(problem, mend)| Flaw::exposing(problem, mend))
        .collect();

    // Whoever next makes a role of that name would be let in.
    let gone = sqlx::query_scalar(
        "SELECT quote_ident(login) FROM unnest(gateway_logins()) login WHERE to_regrole(quote_ident(login)) IS NULL",
    );
    let gone: Vec<String> = gone.fetch_all(&mut *tx).await?;
    flaws.extend(gone.iter().map(|login| Flaw {
        problem: format!("the admitted login {login} no longer exists"),
        mend: "run `memward migrate`".into(),
        exposes: false,
    }));

    let tables = tenant_tables(tx).await?;
    let database_owner: String = sqlx::query_scalar(
        "SELECT relowner::regrole::text FROM pg_class WHERE oid = 'expected_protection'::regclass",
    )
    .fetch_one(&mut *tx)
    .await?;
    for Table {
        name,
        is_forced,
        app_user_owns,
        ..
    } in &tables
    {
        if *app_user_owns {
            flaws.push(Flaw::exposing(
                format!("app_user has the rights of the owner of {name}"),
                format!("ALTER TABLE {name} OWNER TO {database_owner}"),
            ));
        }
        if !is_forced {
            flaws.push(Flaw::exposing(
                format!("row-level security is off or not forced on {name}"),
                format!("ALTER TABLE {name} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY"),
            ));
        }
    }
    let (expected, current) = (Facts::expected(tx).await?, Facts::current(tx).await?);
    flaws.extend(lost(&expected, &current, &tables, &database_owner));
    flaws.extend(added(&expected, &current, &tables));
    if is_distributed(tx).await? {
        let found: Vec<(String, String, bool)> = sqlx::query_as("SELECT * FROM flaws_of_nodes()")
            .fetch_all(tx)
            .await?;
        flaws.extend(found.into_iter().map(|(problem, mend, exposes)| Flaw {
            problem,
            mend,
            exposes,
        }));
    }
    Ok(flaws)
}

/// What the migrations made that is now missing or different.
fn lost(expected: &Facts, current: &Facts, tables: &[Table], usual_owner: &str) -> Vec<Flaw> {
    let mut flaws = Vec::new();
    for (key @ (kind, table, name), sql) in &expected.0 {
        let state = match current.0.get(key) {
            // These are the ways in that an operator has approved, and need not exist.
            _ if kind == facts::WAY_IN => continue,
            Some(found) if essence(found) == essence(sql) => continue,
            Some(_) => "has been altered",
            None if kind == "trigger" => "is missing or disabled",
            None => "is missing",
        };
        let owner = tables
            .iter()
            .find(|found| found.name == *table)
            .map_or(usual_owner, |found| &found.owner);
        let make = sql.trim_end().replace("{owner}", owner);
        let (problem, mend) = match kind.as_str() {
            "policy" | "trigger" => (
                format!("{kind} {name} on {table} {state}"),
                format!(
                    "DROP {} IF EXISTS {name} ON {table}; {make}",
                    kind.to_uppercase()
                ),
            ),
            _ => (format!("{kind} {name} {state}"), make),
        };
        flaws.push(Flaw {
            problem,
            mend,
            exposes: matches!(kind.as_str(), "policy" | "function"),
        });
    }
    flaws
}

/// Policies, grants and other ways in that no migration made. An operator's own triggers and functions are fine.
fn added(expected: &Facts, current: &Facts, tables: &[Table]) -> Vec<Flaw> {
    let extra = current
        .0
        .iter()
        .filter(|(key, _)| !expected.0.contains_key(key));
    let flaw =
        |((kind, table, name), sql): (&(String, String, String), &String)| match kind.as_str() {
            facts::WAY_IN if !table.ends_with(')') || expected.has_function(table) => {
                Some(Flaw::exposing(
                    format!("{name} is a way in that is not memward's"),
                    sql.clone(),
                ))
            }
            "policy" if tables.iter().any(|found| found.name == *table) => Some(Flaw::exposing(
                format!("policy {name} on {table} is not one of memward's"),
                format!("DROP POLICY {name} ON {table}"),
            )),
            "grant" => {
                let (what, who) = name.rsplit_once(" TO ")?;
                Some(Flaw::exposing(
                    format!("grant {name} is not one of memward's"),
                    format!("REVOKE {what} FROM {who}"),
                ))
            }
            _ => None,
        };
    extra.filter_map(flaw).collect()
}
