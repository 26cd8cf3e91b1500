//! The partitions that a read means, and what Postgres says each of them holds.

use std::collections::{BTreeSet, HashMap};

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::{read::filter::Filter, whom};
use crate::{
    agents,
    entity::hint,
    error::Result,
    request::Snapshot,
    tenant::{ActorId, Owner, Partition, Sql, Stamp, Tx, WriteTx},
};

/// A partition, as one snapshot has it.
#[derive(Clone)]
pub(crate) struct Stamped {
    pub partition: Partition,
    pub stamp: Stamp,
    /// Its memories' lengths, added up.
    pub terms: i64,
    has_private: bool,
}

/// The partitions that one read covers.
pub(crate) struct Scope {
    pub partitions: Vec<Stamped>,
    /// The snapshot's time, by the database's clock.
    pub now: DateTime<Utc>,
}

impl Scope {
    /// How many memories it has.
    pub fn size(&self) -> usize {
        self.partitions
            .iter()
            .map(|one| one.stamp.size.max(0) as usize)
            .sum()
    }
}

/// Whom a read for a prompt means.
pub(crate) struct Meant<'a> {
    pub filter: &'a Filter,
    /// Every end user's private memories are meant.
    pub all_actors: bool,
    /// How else the caller could say whom it means, for the error if it has not.
    pub ways: &'static str,
}

/// The partitions of these agents that the caller sees and the filter leaves in.
pub(crate) async fn scope(
    snapshot: &Snapshot,
    agents: &[Uuid],
    meant: &Meant<'_>,
) -> Result<Scope> {
    let owners = owners(snapshot.tx().tenant().actor(), meant.filter);
    let of_agent = |agent: &Uuid| {
        Vec::from_iter(owners.iter().map(|owner| Partition {
            agent: *agent,
            owner: owner.clone(),
        }))
    };
    let mut scope = read(snapshot.tx(), agents.iter().flat_map(of_agent).collect()).await?;
    for agent in agents {
        // A tally that the caller can see already proves that it reaches the agent.
        if !scope
            .partitions
            .iter()
            .any(|one| one.partition.agent == *agent && one.stamp.size != 0)
        {
            agents::reach(snapshot, Some(*agent)).await?;
        }
    }
    for one in scope
        .partitions
        .iter_mut()
        .filter(|one| one.partition.owner == Owner::Everyone)
    {
        if !one.has_private {
            // The same rows, so end users' searches can share its working set.
            one.partition.owner = Owner::Shared;
        } else if !meant.all_actors {
            whom::refuse_if_private(snapshot.tx(), one.partition.agent, meant.ways).await?;
        }
    }
    Ok(scope)
}

fn owners(bound: Option<&ActorId>, filter: &Filter) -> Vec<Owner> {
    let own = |actor: &ActorId| Owner::Actor(actor.clone());
    match (bound, &filter.actor, filter.shared) {
        (_, Some(_), Some(true)) => vec![],
        (Some(bound), Some(named), _) if bound != named => vec![],
        (_, Some(actor), _) | (Some(actor), None, Some(false)) => vec![own(actor)],
        (_, None, Some(true)) => vec![Owner::Shared],
        (Some(bound), None, None) => vec![Owner::Shared, own(bound)],
        (None, None, _) => vec![Owner::Everyone],
    }
}

/// Reads stamps in one statement, under the caller's policies, and no other partition's tallies.
pub(crate) async fn read(tx: &Tx, partitions: Vec<Partition>) -> Result<Scope> {
    let agents = BTreeSet::from_iter(partitions.iter().map(|partition| partition.agent));
    let actors = Vec::from_iter(
        partitions
            .iter()
            .filter_map(|partition| match &partition.owner {
                Owner::Actor(actor) => Some(actor.as_str().to_owned()),
                _ => None,
            }),
    );
    let has = |owner: Owner| partitions.iter().any(|partition| partition.owner == owner);
    let mut sql = tx.sql("").bind(Vec::from_iter(agents));
    let sums = |is_whole: bool, actor: &str, condition: &str| {
        format!(
            "SELECT {is_whole}, agent_id, {actor}, bit_xor(stamp), sum(searchable)::bigint, sum(terms)::bigint, count(actor_id) > 0, now()
             FROM memory_tallies WHERE org_id = $1 AND agent_id = ANY($2) {condition} GROUP BY 2, 3"
        )
    };
    let mut selects = Vec::new();
    selects.extend(has(Owner::Everyone).then(|| sums(true, "NULL::text", "")));
    selects.extend(has(Owner::Shared).then(|| sums(false, "actor_id", "AND actor_id IS NULL")));
    selects.extend((!actors.is_empty()).then(|| {
        sums(
            false,
            "actor_id",
            &format!("AND actor_id = ANY({})", sql.param(actors)),
        )
    }));
    sql.push(&selects.join(" UNION ALL "));
    type Sums = (
        bool,
        Uuid,
        Option<String>,
        i64,
        i64,
        i64,
        bool,
        DateTime<Utc>,
    );
    let rows: Vec<Sums> = if selects.is_empty() {
        Vec::new()
    } else {
        sql.values().await?
    };

    let (now, mut found) = (
        rows.first().map_or_else(Utc::now, |row| row.7),
        HashMap::new(),
    );
    for (is_whole, agent, actor, hash, size, terms, has_private, _) in rows {
        let owner = if is_whole {
            Owner::Everyone
        } else {
            Owner::of_row(actor)
        };
        found.insert(
            Partition { agent, owner },
            (Stamp { hash, size }, terms, has_private),
        );
    }
    let stamped = |partition| {
        let (stamp, terms, has_private) = found.get(&partition).copied().unwrap_or_default();
        Stamped {
            partition,
            stamp,
            terms,
            has_private,
        }
    };
    Ok(Scope {
        partitions: partitions.into_iter().map(stamped).collect(),
        now,
    })
}

/// What holds of a partition's rows `m` of `memories`, in the form that opens its own index.
pub(crate) fn rows_of(partition: &Partition, sql: &mut Sql<'_>) -> String {
    match partition.owner {
        Owner::Everyone => format!(
            "{} AND {}",
            partition.conditions(sql),
            hint::MEMORIES_OF_AGENT
        ),
        _ => partition.conditions(sql),
    }
}

/// Adds `rows` up, by actor, into new tallies of the agent `$2`.
fn insert_sums(rows: &str) -> String {
    format!(
        "INSERT INTO memory_tallies (org_id, agent_id, actor_id, active, searchable, terms, stamp)
         SELECT $1, $2, actor_id, sum(active), sum(searchable), sum(terms), bit_xor(stamp) FROM {rows}
         GROUP BY actor_id HAVING (sum(active), sum(searchable), sum(terms), bit_xor(stamp)) <> (0, 0, 0, 0)"
    )
}

/// Leaves one tally for the agent's shared memories, and one for each of these actors. No sum changes.
pub(super) async fn fold(tx: &WriteTx, agent: Uuid, actors: Vec<String>) -> Result<()> {
    let tallies = "memory_tallies WHERE org_id = $1 AND agent_id = $2";
    let fold = format!(
        "WITH shared AS (
             DELETE FROM {tallies} AND actor_id IS NULL AND (SELECT count(*) > 1 FROM {tallies} AND actor_id IS NULL) RETURNING *
         ), private AS (
             DELETE FROM {tallies} AND actor_id = ANY(ARRAY(
                 SELECT actor_id FROM {tallies} AND actor_id = ANY($3) GROUP BY 1 HAVING count(*) > 1)) RETURNING *
         ) {}",
        insert_sums("(TABLE shared UNION ALL TABLE private) folded")
    );
    tx.sql(fold)
        .bind(agent)
        .bind(actors)
        .execute()
        .await
        .map(drop)
}

/// Makes an agent's tallies agree with its rows again, after those were changed with the triggers off.
pub(super) async fn repair(tx: &WriteTx, agent: Uuid) -> Result<()> {
    // Two repairs at once would cancel each other out. Writers may go on: they change both sides alike.
    tx.sql("SELECT true FROM pg_advisory_xact_lock(hashtextextended('repair ' || $1::uuid, 0))")
        .execute()
        .await?;
    let differences = format!(
        "(SELECT actor_id, (status = 'active')::int AS active, 1 AS searchable, term_count AS terms, token_hash(cache_token) AS stamp
          FROM memories WHERE org_id = $1 AND agent_id = $2 AND {} AND status <> 'quarantined'
          UNION ALL
          SELECT actor_id, -active, -searchable, -terms, stamp FROM memory_tallies WHERE org_id = $1 AND agent_id = $2) both_sides",
        hint::MEMORIES_OF_AGENT
    );
    tx.sql(insert_sums(&differences))
        .bind(agent)
        .execute()
        .await
        .map(drop)
}
