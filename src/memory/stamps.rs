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
use crate::{agents::Choice, check};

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
    /// Whose memories, with the shared ones, if the caller is not bound to say so.
    pub actor: Option<&'a ActorId>,
    /// Every end user's private memories are meant.
    pub all_actors: bool,
    /// How else the caller could say whom it means, for the error if it has not.
    pub ways: &'static str,
}

/// Whose memories a read covers.
#[derive(Clone)]
pub enum Agents {
    /// This one and those that it reads, or with none named all that the caller may read.
    From(Choice),
    Exactly(Vec<Uuid>),
}

/// The partitions of these agents that the caller sees and the filter leaves in. None of them is empty.
pub(crate) async fn scope(
    snapshot: &Snapshot,
    agents: &Agents,
    meant: &Meant<'_>,
) -> Result<Scope> {
    let tx = snapshot.tx();
    let mut scope = tallies(
        tx,
        agents,
        &owners(whom::actor(tx.tenant(), meant.actor)?, meant.filter),
    )
    .await?;
    scope.partitions.retain(|one| one.stamp != Stamp::default());
    // A tally that the caller can see already proves that it reaches the agent.
    let is_seen = |agent: &Uuid| {
        scope
            .partitions
            .iter()
            .any(|one| one.partition.agent == *agent)
    };
    match agents {
        Agents::From(Choice::Id(agent)) if !is_seen(agent) => {
            agents::reach(snapshot, Some(*agent)).await?
        }
        Agents::Exactly(all) => {
            for agent in all.iter().filter(|agent| !is_seen(agent)) {
                agents::reach(snapshot, Some(*agent)).await?;
            }
        }
        // An agent that the caller's first write will make has nothing yet.
        Agents::From(Choice::Name(name))
            if scope.partitions.is_empty() && !agents::may_make(tx.tenant(), name) =>
        {
            agents::named(tx, "agent", name)
                .await?
                .ok_or_else(agents::unknown_name)?;
        }
        Agents::From(_) => {}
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
            whom::refuse_if_private(tx, one.partition.agent, meant.ways).await?;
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

/// These partitions' stamps, in the order given.
pub(crate) async fn read(tx: &Tx, partitions: Vec<Partition>) -> Result<Vec<Stamped>> {
    let agents = Agents::Exactly(Vec::from_iter(BTreeSet::from_iter(
        partitions.iter().map(|partition| partition.agent),
    )));
    let owners = Vec::from_iter(partitions.iter().map(|partition| partition.owner.clone()));
    let found = tallies(tx, &agents, &owners).await?.partitions.into_iter();
    let mut found = HashMap::<_, _>::from_iter(found.map(|one| (one.partition.clone(), one)));
    let stamped = |partition| {
        found.remove(&partition).unwrap_or(Stamped {
            partition,
            stamp: Stamp::default(),
            terms: 0,
            has_private: false,
        })
    };
    Ok(partitions.into_iter().map(stamped).collect())
}

/// Reads stamps in one statement, under the caller's policies, and no other owner's tallies.
async fn tallies(tx: &Tx, agents: &Agents, owners: &[Owner]) -> Result<Scope> {
    let actors = Vec::from_iter(owners.iter().filter_map(|owner| match owner {
        Owner::Actor(actor) => Some(actor.as_str().to_owned()),
        _ => None,
    }));
    let (has, mut sql) = (|owner: Owner| owners.contains(&owner), tx.sql(""));
    let with_reads = |which: String| {
        format!("(SELECT id || reads FROM agents WHERE org_id = $1 AND {which})::uuid[]")
    };
    let agents = match agents {
        Agents::Exactly(ids) => sql.param(ids.clone()),
        Agents::From(Choice::Id(id)) => with_reads(format!("id = {}", sql.param(*id))),
        Agents::From(Choice::Name(name)) => {
            check::filled("agent", name, check::MAX_NAME_BYTES)?;
            with_reads(format!("name = {}", sql.param(name)))
        }
        Agents::From(Choice::Unsaid) => "ARRAY(SELECT id FROM agents WHERE org_id = $1)".into(),
    };
    let sums = |is_whole: bool, actor: &str, condition: &str| {
        format!(
            "SELECT {is_whole}, agent_id, {actor}, bit_xor(stamp), sum(searchable)::bigint, sum(terms)::bigint, count(actor_id) > 0, now()
             FROM memory_tallies WHERE org_id = $1 AND agent_id = ANY({agents}) {condition} GROUP BY 2, 3"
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
    let mut rows: Vec<Sums> = if selects.is_empty() {
        Vec::new()
    } else {
        sql.values().await?
    };

    let now = rows.first().map_or_else(Utc::now, |row| row.7);
    // In one order, so that equal scores fall the same way everywhere.
    rows.sort_unstable();
    let stamped = |(is_whole, agent, actor, hash, size, terms, has_private, _): Sums| Stamped {
        partition: Partition {
            agent,
            owner: if is_whole {
                Owner::Everyone
            } else {
                Owner::of_row(actor)
            },
        },
        stamp: Stamp { hash, size },
        terms,
        has_private,
    };
    Ok(Scope {
        partitions: rows.into_iter().map(stamped).collect(),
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
