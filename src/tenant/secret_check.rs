//! Whether `MEMWARD_SECRET_KEYS` are this database's. With others, a gateway would make orgs that
//! no gateway with the right ones could write to.

use anyhow::bail;
use sqlx::PgConnection;
use uuid::Uuid;

use super::{SecretKeys, org_secret::label};

const PURPOSE: &str = "check of the secret keys";

/// Fails unless the keys open whatever any gateway may have wrapped. Says whether the current one
/// is on record.
pub async fn verify(tx: &mut PgConnection, keys: &SecretKeys) -> anyhow::Result<bool> {
    let select = "SELECT NULL, NULL, wrapped FROM secret_checks UNION ALL SELECT org_id, purpose, wrapped FROM oldest_secret()";
    let rows: Vec<(Option<Uuid>, Option<String>, Vec<u8>)> =
        sqlx::query_as(select).fetch_all(tx).await?;
    let mut is_recorded = false;
    for (org, purpose, wrapped) in rows {
        let label = org.zip(purpose).map(|(org, purpose)| label(org, &purpose));
        let Some((place, _)) = keys.try_open(label.as_deref().unwrap_or(PURPOSE), &wrapped) else {
            bail!(
                "MEMWARD_SECRET_KEYS lacks a key that this database's secrets are wrapped with; \
                   give the list that its other gateways have, and drop an old key only after `memward secrets rewrap`"
            );
        };
        is_recorded |= place == 0 && org.is_none();
    }
    Ok(is_recorded)
}

/// As [`verify`], and puts the current key on record, so that every later gateway must have it.
pub async fn claim(tx: &mut PgConnection, keys: &SecretKeys) -> anyhow::Result<()> {
    // Of two first gateways with different keys, one must lose.
    sqlx::query("SELECT pg_advisory_xact_lock(3, 1)")
        .execute(&mut *tx)
        .await?;
    if !verify(tx, keys).await? {
        let insert = sqlx::query("INSERT INTO secret_checks VALUES ($1)");
        insert.bind(keys.wrap(PURPOSE, &[])?).execute(tx).await?;
    }
    Ok(())
}
