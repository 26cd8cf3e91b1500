//! Listing, rotating and revoking keys. One that is wider than the caller does not exist for it.

use chrono::Utc;
use sea_orm::sea_query::{Expr, LockType};
use sea_orm::{ColumnTrait, Condition, QueryFilter, QuerySelect};
use serde_json::json;
use uuid::Uuid;

use super::{Issued, Key, NewKey, Origin, insert, mint};
use crate::access::break_glass;
use crate::access::{KeyManager, KeyReader};
use crate::audit::Entry;
use crate::check;
use crate::entity::api_key::{Column, Entity};
use crate::error::{Code, Result};
use crate::page::{Page, Window};
use crate::tenant::OPERATORS;
use crate::tenant::{ActorId, Binding, Order, Reach, Scopes, TenantCtx, Tx, WriteTx};

/// How long a rotated key goes on working, unless the caller says.
pub const DEFAULT_GRACE_SECONDS: i32 = 3600;
const MAX_GRACE_SECONDS: i32 = 30 * 86_400;

/// What a key meets if it is no wider than the caller. Row-level security sees to agent and actor.
async fn no_wider(tx: &Tx) -> Result<Condition> {
    const WITHIN: &str = "cardinality(allowed_cidrs) > 0 AND NOT EXISTS (
        SELECT FROM unnest(allowed_cidrs) block WHERE NOT block <<= ANY(CAST($1 AS cidr[])))";
    let own = tx.reach().await?;
    let networks = Some(own.networks.names()).filter(|names| !names.is_empty());
    Ok(Condition::all()
        .add(Expr::cust_with_values("scopes <@ $1", [own.scopes.names()]))
        .add_option(networks.map(|names| Expr::cust_with_values(WITHIN, [names])))
        .add_option(own.certificate.map(|own| Column::Certificate.eq(own)))
        .add_option(own.expires_at.map(|own| Column::ExpiresAt.lte(own))))
}

/// Locks the key, if it is in the caller's reach.
async fn lock(tx: &WriteTx, id: Uuid) -> Result<Option<Key>> {
    let select = tx
        .find(Entity)
        .filter(no_wider(tx).await?)
        .filter(Column::Id.eq(id));
    Ok(select.lock(LockType::NoKeyUpdate).one(tx).await?)
}

/// Revokes those of these keys that are not revoked yet, and returns their ids.
pub(in crate::access) async fn end(tx: &WriteTx, keys: Condition) -> Result<Vec<Uuid>> {
    let update = tx
        .update(Entity)
        .filter(keys)
        .filter(Column::RevokedAt.is_null());
    let update = update.col_expr(Column::RevokedAt, Expr::current_timestamp());
    let revoked = update.exec_with_returning(tx).await?;
    Ok(revoked.into_iter().map(|key| key.id).collect())
}

/// A page of keys, oldest first, ended ones included.
pub async fn list(tx: &Tx, search: Option<&str>, window: &Window<Uuid>) -> Result<Page<Key>> {
    search
        .iter()
        .try_for_each(|text| check::storable("search", text, check::MAX_NAME_BYTES))?;
    let search = search.map(|text| {
        Expr::cust_with_values(
            "strpos(lower(concat_ws(' ', name, id, actor_id)), lower($1)) > 0",
            [text],
        )
    });
    let own = tx
        .tenant()
        .actor_id()
        .map(|actor| Column::ActorId.eq(actor));
    let select = tx
        .find(Entity)
        .filter(no_wider(tx).await?.add_option(own).add_option(search));
    tx.page(select, Order::OLDEST_FIRST, window).await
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
    let old = lock(&tx, id)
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
    let end = "least(expires_at, statement_timestamp() + make_interval(secs => $1))";
    tx.update(Entity)
        .filter(Column::Id.eq(id))
        .col_expr(Column::ReplacedBy, Expr::value(key.id))
        .col_expr(
            Column::ExpiresAt,
            Expr::cust_with_values(end, [grace_seconds]),
        )
        .exec(&tx)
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
    let is_operator = tenant.org_id() == OPERATORS;
    // Alone, so that no key of the family is making another, or redeeming a grant, meanwhile.
    let tx = if descendants || is_operator {
        tenant.write_alone()
    } else {
        tenant.write()
    };
    if lock(&tx, id).await?.is_none() {
        return Ok(Vec::new());
    }
    let family = tx.sql(
        "WITH RECURSIVE family(member, successor) AS (
            SELECT $2::uuid, NULL::uuid UNION SELECT k.id, k.replaced_by FROM api_keys k, family
            WHERE $3 AND k.org_id = $1 AND (k.created_by = member OR k.id = successor))
         SELECT member FROM family",
    );
    let family: Vec<Uuid> = family.bind(id).bind(descendants).values().await?;
    let revoked = end(
        &tx,
        no_wider(&tx).await?.add(Column::Id.eq_any(family.clone())),
    )
    .await?;
    if !revoked.is_empty() {
        Entry::new("key.revoke")
            .subjects(revoked.clone())
            .record(&tx)
            .await?;
    }
    tx.commit().await?;
    if is_operator {
        break_glass::revoke_redeemed_with(tenant, family).await?;
    }
    Ok(revoked)
}

impl KeyReader {
    /// See [`list`].
    pub async fn keys(&self, search: Option<&str>, window: &Window<Uuid>) -> Result<Page<Key>> {
        list(self.snapshot.tx(), search, window).await
    }
}

impl KeyManager {
    /// See [`rotate`].
    pub async fn rotate_key(&self, id: Uuid, grace_seconds: i32) -> Result<Issued> {
        rotate(&self.caller.tenant, id, grace_seconds).await
    }

    /// See [`revoke`].
    pub async fn revoke_key(&self, id: Uuid, descendants: bool) -> Result<Vec<Uuid>> {
        revoke(&self.caller.tenant, id, descendants).await
    }
}
