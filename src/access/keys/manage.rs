//! Listing, rotating and revoking keys. One that is wider than the caller does not exist for it.

use chrono::Utc;
use serde_json::json;
use uuid::Uuid;

use super::{COLUMNS, Issued, Key, NewKey, Origin, insert, mint};
use crate::{
    access::{Permit, can},
    audit::Entry,
    error::{Code, Result},
    memory::View,
    page::{Page, Window},
    tenant::{ActorId, Binding, Reach, Scopes, Sql, TenantCtx, Tx},
};

/// How long a rotated key goes on working, unless the caller says.
pub const DEFAULT_GRACE_SECONDS: i32 = 3600;
const MAX_GRACE_SECONDS: i32 = 30 * 86_400;

/// Starts a statement that ends in a `WHERE` over `api_keys`, and keeps it to keys no wider than
/// the caller. `$2` to `$5` are taken. Row-level security does the same for agent and actor.
async fn no_wider<'t>(tx: &'t Tx, statement: &str) -> Result<Sql<'t>> {
    let own = tx.reach().await?;
    Ok(tx
        .sql(format!(
            "{statement} AND scopes <@ $2
             AND (cardinality($3::text[]) = 0 OR cardinality(allowed_cidrs) > 0 AND NOT EXISTS (
                 SELECT FROM unnest(allowed_cidrs) block WHERE NOT block <<= ANY($3::text[]::cidr[])))
             AND ($4::bytea IS NULL OR certificate = $4)
             AND ($5::timestamptz IS NULL OR expires_at <= $5)"
        ))
        .bind(own.scopes.names())
        .bind(own.networks.names())
        .bind(own.certificate)
        .bind(own.expires_at))
}

/// A page of keys, oldest first, ended ones included.
pub async fn list(tx: &Tx, window: &Window<Uuid>) -> Result<Page<Key>> {
    let select =
        format!("SELECT {COLUMNS} FROM api_keys WHERE org_id = $1 AND id > $6 AND id < $7");
    let mut select = no_wider(tx, &select)
        .await?
        .bind(window.after.unwrap_or(Uuid::nil()))
        .bind(window.before.unwrap_or(Uuid::max()))
        .bind(window.limit() as i64);
    select.push(if window.backwards {
        " ORDER BY id DESC LIMIT $8"
    } else {
        " ORDER BY id LIMIT $8"
    });
    Ok(window.page(select.all().await?))
}

/// Replaces a key with one of exactly its reach. The old one works for `grace_seconds` more.
pub async fn rotate(tenant: &TenantCtx, id: Uuid, grace_seconds: i32) -> Result<Issued> {
    if !(0..=MAX_GRACE_SECONDS).contains(&grace_seconds) {
        return Err(Code::BadInput.error(format!(
            "graceSeconds: must be from 0 to {MAX_GRACE_SECONDS} (30 days)"
        )));
    }
    let minted = mint(tenant).await?;
    let tx = tenant.write();
    let mut select = no_wider(
        &tx,
        &format!("SELECT {COLUMNS} FROM api_keys WHERE org_id = $1 AND id = $6"),
    )
    .await?
    .bind(id);
    select.push(" FOR UPDATE");
    let old: Key = select
        .one()
        .await?
        .ok_or_else(|| Code::NotFound.error("id: no such key"))?;
    let obstacles = [
        (old.revoked_at.is_some(), "has been revoked"),
        (old.replaced_by.is_some(), "has already been rotated"),
        (
            old.expires_at.is_some_and(|end| end <= Utc::now()),
            "has expired",
        ),
        (
            old.break_glass,
            "is a break-glass grant, which can only be revoked",
        ),
    ];
    if let Some((_, why)) = obstacles.iter().find(|(applies, _)| *applies) {
        return Err(Code::Conflict.error(format!("id: this key {why}")));
    }
    let new = NewKey {
        name: old.name,
        reach: Reach {
            scopes: Scopes::stored(&old.scopes),
            binding: Binding {
                agent: old.agent_id,
                actor: old
                    .actor_id
                    .map(|actor| ActorId::parse("actorId", &actor))
                    .transpose()?,
            },
            networks: old.allowed_cidrs.try_into()?,
            certificate: old.certificate,
            expires_at: old.expires_at,
        },
    };
    let key = insert(
        &tx,
        &minted,
        &new,
        Origin {
            person: old.person.as_deref(),
            ..Origin::default()
        },
    )
    .await?;
    tx.sql(
        "UPDATE api_keys SET replaced_by = $3, expires_at = least(expires_at, clock_timestamp() + $4 * interval '1 second')
         WHERE org_id = $1 AND id = $2",
    )
    .bind(id)
    .bind(key.id)
    .bind(grace_seconds)
    .execute()
    .await?;
    Entry::new("key.rotate")
        .subjects([id, key.id])
        .detail(json!({"graceSeconds": grace_seconds}))
        .record(&tx)
        .await?;
    tx.commit().await?;
    Ok(Issued {
        key,
        secret: minted.key,
    })
}

/// Ends a key and its tokens, and with `descendants` every key made by it or by one of those,
/// whoever has rotated them since. Returns the keys that this call revoked.
pub async fn revoke(tenant: &TenantCtx, id: Uuid, descendants: bool) -> Result<Vec<Uuid>> {
    // Alone, so that no key of the family is making another meanwhile.
    let tx = if descendants {
        tenant.write_alone()
    } else {
        tenant.write()
    };
    let is_in_reach = no_wider(&tx, "SELECT id FROM api_keys WHERE org_id = $1 AND id = $6")
        .await?
        .bind(id);
    if is_in_reach.value::<Uuid>().await?.is_none() {
        return Ok(Vec::new());
    }
    let update = "WITH RECURSIVE family(member, successor) AS (
            SELECT $6::uuid, NULL::uuid UNION SELECT k.id, k.replaced_by FROM api_keys k, family
            WHERE $7 AND k.org_id = $1 AND (k.created_by = member OR k.id = successor))
        UPDATE api_keys SET revoked_at = now()
        WHERE org_id = $1 AND id = ANY(ARRAY(SELECT member FROM family)) AND revoked_at IS NULL";
    let mut update = no_wider(&tx, update).await?.bind(id).bind(descendants);
    update.push(" RETURNING id");
    let revoked: Vec<Uuid> = update.values().await?;
    if !revoked.is_empty() {
        Entry::new("key.revoke")
            .subjects(revoked.clone())
            .record(&tx)
            .await?;
    }
    tx.commit().await?;
    Ok(revoked)
}

impl Permit<can::SeeKeys, View> {
    /// See [`list`].
    pub async fn keys(&self, window: &Window<Uuid>) -> Result<Page<Key>> {
        list(self.snapshot(), window).await
    }
}

impl Permit<can::ManageKeys> {
    /// See [`rotate`].
    pub async fn rotate_key(&self, id: Uuid, grace_seconds: i32) -> Result<Issued> {
        rotate(&self.tenant, id, grace_seconds).await
    }

    /// See [`revoke`].
    pub async fn revoke_key(&self, id: Uuid, descendants: bool) -> Result<Vec<Uuid>> {
        revoke(&self.tenant, id, descendants).await
    }
}
