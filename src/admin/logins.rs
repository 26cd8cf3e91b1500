//! The Postgres logins that may reach a deployment's data.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use percent_encoding::percent_decode_str;
use sqlx::{ConnectOptions, Connection, PgConnection, query_scalar};

use super::run_each;
use crate::tenant::connect_options;

/// Changes to the list. A login that is not named stays on it, as long as it exists.
#[derive(Default)]
pub struct Logins<'a> {
    /// Its login is made if it is missing, and admitted.
    pub gateway_url: Option<&'a str>,
    pub admit: &'a [String],
    pub dismiss: &'a [String],
}

impl<'a> Logins<'a> {
    pub fn of(gateway_url: &'a str) -> Self {
        Self {
            gateway_url: Some(gateway_url),
            ..Self::default()
        }
    }

    fn admitted(&self) -> anyhow::Result<Vec<String>> {
        let own = self.gateway_url.map(connect_options).transpose()?;
        let own = own.map(|options| options.get_username().to_owned());
        Ok(own.into_iter().chain(self.admit.iter().cloned()).collect())
    }

    /// Makes the gateway's login if it is missing, and lets each new one become `app_user`.
    pub(super) async fn prepare(
        &self,
        admin: &mut PgConnection,
        admin_url: &str,
    ) -> anyhow::Result<()> {
        if let Some(url) = self.gateway_url {
            ensure_login(admin, admin_url, url)
                .await
                .context("cannot set up the gateway's login")?;
        }
        for login in self.admitted()? {
            ensure!(
                !self.dismiss.contains(&login),
                "{login} is both admitted and dismissed"
            );
            let grant =
                "SELECT format('GRANT app_user TO %I WITH INHERIT FALSE, SET TRUE', $1::text)
                         WHERE NOT pg_has_role($1::name, 'app_user', 'SET')";
            run_each(admin, query_scalar(grant).bind(&login))
                .await
                .with_context(|| format!("cannot admit {login}"))?;
        }
        Ok(())
    }

    /// Writes the list, with the `running` gateways' logins on it, and returns it.
    pub(super) async fn save(
        &self,
        admin: &mut PgConnection,
        mut running: Vec<String>,
    ) -> anyhow::Result<Vec<String>> {
        running.extend(self.admitted()?);
        let unknown = query_scalar(
            "SELECT login FROM unnest($1::text[]) login WHERE login <> ALL(gateway_logins() || $2::name[])",
        );
        let unknown: Option<String> = unknown
            .bind(self.dismiss)
            .bind(&running)
            .fetch_optional(&mut *admin)
            .await?;
        if let Some(login) = unknown {
            bail!("--dismiss: {login} is not on the list of admitted logins");
        }
        let list = "SELECT rolname::text FROM pg_roles
                    WHERE rolname = ANY(gateway_logins() || $1::name[]) AND rolname <> ALL($2::name[]) ORDER BY 1";
        let list: Vec<String> = query_scalar(list)
            .bind(running)
            .bind(self.dismiss)
            .fetch_all(&mut *admin)
            .await?;
        let replace = "SELECT format('CREATE OR REPLACE FUNCTION gateway_logins() RETURNS name[]
                           LANGUAGE sql STABLE PARALLEL SAFE RETURN %L::name[]', $1::text[])
                       WHERE gateway_logins() <> $1::name[]";
        run_each(admin, query_scalar(replace).bind(&list)).await?;
        Ok(list)
    }
}

/// Gives the admin login `app_user` by name, before the first migration would as `CURRENT_USER`,
/// which crashes some versions of Supabase.
pub(super) async fn join_app_user(admin: &mut PgConnection) -> sqlx::Result<()> {
    // Roles belong to the cluster, so another database's migration may be making this one too.
    let join = "DO $$ BEGIN
        IF to_regrole('app_user') IS NULL THEN
            BEGIN
                CREATE ROLE app_user NOLOGIN NOINHERIT NOBYPASSRLS;
            EXCEPTION WHEN duplicate_object OR unique_violation THEN NULL;
            END;
        END IF;
        IF NOT pg_has_role('app_user', 'SET') THEN
            EXECUTE format('GRANT app_user TO %I WITH INHERIT FALSE, SET TRUE', current_user);
        END IF;
    END $$";
    sqlx::raw_sql(join).execute(admin).await.map(drop)
}

/// The logins of the gateways that serve a database from before the list, which must go on working.
pub(super) async fn of_running_gateways(admin: &mut PgConnection) -> sqlx::Result<Vec<String>> {
    let select = "SELECT DISTINCT usename::text FROM pg_stat_activity
        WHERE to_regclass('embedding_model') IS NOT NULL AND to_regproc('gateway_logins') IS NULL
          AND datname = current_database() AND application_name = 'memward'
          AND usename <> session_user AND pg_has_role(usesysid, 'app_user', 'SET')";
    query_scalar(select).fetch_all(admin).await
}

/// A login that exists with another password may be another deployment's, so it is left alone.
async fn ensure_login(
    admin: &mut PgConnection,
    admin_url: &str,
    gateway_url: &str,
) -> anyhow::Result<()> {
    let gateway = connect_options(gateway_url)?;
    // The options tell their password only this way, wherever they took it from.
    let (login, url) = (gateway.get_username(), gateway.to_url_lossy());
    let password = url
        .password()
        .map(|password| percent_decode_str(password).decode_utf8())
        .transpose()?;
    let create = "SELECT format('CREATE ROLE %I LOGIN NOINHERIT PASSWORD %L', $1::text, $2::text)
                  WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = $1)";
    run_each(
        admin,
        query_scalar(create).bind(login).bind(password.as_deref()),
    )
    .await?;

    // By the admin's own route, because the gateway's may be a pooler that is out of reach.
    let trial = connect_options(admin_url)?
        .username(login)
        .password(password.as_deref().unwrap_or_default());
    match tokio::time::timeout(Duration::from_secs(10), trial.connect()).await {
        Ok(Ok(connection)) => Ok(connection.close().await?),
        Ok(Err(sqlx::Error::Database(error))) if error.code().as_deref() == Some("28P01") => bail!(
            "Postgres refuses the password that MEMWARD_DATABASE_URL gives {login}, and `migrate` never changes one; mend the URL, or use ALTER ROLE"
        ),
        // The server may well take that login only from the gateways' addresses.
        _ => Ok(()),
    }
}
