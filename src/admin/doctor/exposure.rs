//! Where memory text could be read apart from the tables: on its way, in the log, or from the cluster.

use sqlx::PgConnection;
use sqlx::postgres::{PgConnectOptions, PgSslMode};

use super::Report;
use crate::networks::is_loopback;

pub(super) fn transport(options: &PgConnectOptions, report: &Report) {
    let host = options.get_host();
    let is_local = options.get_socket().is_some() || host.starts_with('/') || is_loopback(host);
    if !is_local && !matches!(options.get_ssl_mode(), PgSslMode::VerifyFull) {
        report.warn(
            &format!("the connection to Postgres at {host} does not verify who answers"),
            "add ?sslmode=verify-full to the URL",
        );
    }
}

/// Names the roles that no policy or grant can hold back, beside superusers. Providers need some.
pub(super) async fn administrators(
    connection: &mut PgConnection,
    report: &Report,
) -> sqlx::Result<()> {
    let select = "SELECT string_agg(quote_ident(rolname), ', ' ORDER BY rolname) FROM pg_roles
        WHERE NOT rolsuper AND rolname !~ '^pg_' AND (rolreplication
            OR rolbypassrls AND pg_has_role(oid, 'pg_read_all_data', 'USAGE')
            OR pg_has_role(oid, 'pg_read_server_files', 'MEMBER') OR pg_has_role(oid, 'pg_execute_server_program', 'MEMBER'))";
    if let Some(roles) = sqlx::query_scalar::<_, Option<String>>(select)
        .fetch_one(connection)
        .await?
    {
        report.warn(
            &format!("these roles can read the whole cluster: {roles}"),
            "leave such rights to replicas and to the cluster's administrators",
        );
    }
    Ok(())
}

/// Reads the settings as the gateway's own sessions have them.
pub(super) async fn logging(
    connection: &mut PgConnection,
    report: &mut Report,
) -> sqlx::Result<()> {
    // Memory text travels in parameters.
    let keeping = "SELECT name, cure FROM (VALUES
            ('log_statement', '{none, ddl}'::text[], 'log_parameter_max_length'),
            ('log_min_duration_statement', '{-1}', 'log_parameter_max_length'),
            ('log_min_duration_sample', '{-1}', 'log_parameter_max_length'),
            ('log_transaction_sample_rate', '{0}', 'log_parameter_max_length'),
            ('auto_explain.log_min_duration', '{-1}', 'auto_explain.log_parameter_max_length'),
            ('log_min_error_statement', '{panic}', 'log_parameter_max_length_on_error')) risks (name, quiet, cure)
        WHERE current_setting(name, true) <> ALL(quiet) AND current_setting(cure, true) <> '0'";
    let keeping: Vec<(String, String)> =
        sqlx::query_as(keeping).fetch_all(&mut *connection).await?;
    for (name, cure) in &keeping {
        report.fail(
            &format!("with its {name}, Postgres writes memory text to its log"),
            &format!("set {cure} = 0"),
        );
    }
    let verbosity = sqlx::query_scalar("SELECT current_setting('log_error_verbosity') = 'terse'");
    if !verbosity.fetch_one(connection).await? {
        report.warn(
            "Postgres logs the details of errors, which can quote memory text",
            "set log_error_verbosity = terse",
        );
    } else if keeping.is_empty() {
        report.pass("Postgres's log keeps no memory text");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn only_a_remote_host_that_is_not_verified_is_warned_of() {
        thread_local!(static WARNED: Cell<bool> = const { Cell::new(false) });
        let report = Report {
            tell: |_| WARNED.set(true),
            failures: 0,
        };
        for (rest, is_warned) in [
            ("db.example/d", true),
            ("db.example/d?sslmode=require", true),
            ("db.example/d?sslmode=verify-full", false),
            ("[::1]/d", false),
            ("localhost/d?host=/run/postgresql", false),
        ] {
            transport(
                &crate::tenant::connect_options(&format!("postgres://u@{rest}")).unwrap(),
                &report,
            );
            assert_eq!(WARNED.take(), is_warned, "{rest}");
        }
    }
}
