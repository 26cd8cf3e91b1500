//! The partitions that a read means, and what Postgres says each of them holds.

use std::collections::HashMap;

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
use crate::{agents::Agent, tenant::Literal};
use crate::{agents::Choice, check};

/// A partition, as one snapshot has it.
#[derive(Clone)]
pub(crate) struct Stamped {
    pub partition: Partition,
    pub stamp: Stamp,
    /// Its memories' lengths, added up.
    pub terms: i64,
    /// How many are active, or were until they expired.
    pub active: i64,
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
    let mut owners = owners(whom::actor(tx.tenant(), meant.actor)?, meant.filter);
    // Its stamp tells whether an agent has any but shared memories.
    let is_whole = owners == [Owner::Everyone];
    owners.extend(is_whole.then_some(Owner::Shared));
    let mut scope = visible(snapshot, agents, &owners).await?;
    match agents {
        Agents::From(Choice::Id(agent)) => agents::reach(snapshot, Some(*agent)).await?,
        Agents::Exactly(all) => {
            for agent in all {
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
    let shared = scope
        .partitions
        .extract_if(.., |one| is_whole && one.partition.owner == Owner::Shared);
    let shared = HashMap::<_, _>::from_iter(shared.map(|one| (one.partition.agent, one.stamp)));
    for one in scope
        .partitions
        .iter_mut()
        .filter(|one| one.partition.owner == Owner::Everyone)
    {
        if shared.get(&one.partition.agent) == Some(&one.stamp) {
            // The same rows, so end users' searches can share its working set.
            one.partition.owner = Owner::Shared;
        } else if !meant.all_actors {
            whom::refuse_if_private(tx, one.partition.agent, meant.ways).await?;
        }
    }
    Ok(scope)
}

pub(crate) fn owners(bound: Option<&ActorId>, filter: &Filter) -> Vec<Owner> {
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
    let (mut agents, mut found) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
    partitions.iter().for_each(|partition| {
        agents
            .entry(partition.agent)
            .or_default()
            .push(partition.owner.clone())
    });
    for (agent, owners) in agents {
        let stamped = tallies(tx, &Agents::Exactly(vec![agent]), &owners)
            .await?
            .0
            .partitions;
        found.extend(stamped.into_iter().map(|one| (one.partition.clone(), one)));
    }
    let stamped = |partition| {
        found.remove(&partition).unwrap_or(Stamped {
            partition,
            stamp: Stamp::default(),
            terms: 0,
            active: 0,
        })
    };
    Ok(partitions.into_iter().map(stamped).collect())
}

/// Those of these partitions that are not empty. Their agents come along, for the snapshot's loader.
pub(crate) async fn visible(
    snapshot: &Snapshot,
    agents: &Agents,
    owners: &[Owner],
) -> Result<Scope> {
    let (scope, agents) = tallies(snapshot.tx(), agents, owners).await?;
    for agent in agents {
        agents::feed(snapshot, agent).await;
    }
    Ok(scope)
}

/// An owner as `memory_tallies.owner` has it.
fn column(owner: &Owner) -> String {
    match owner {
        Owner::Shared => String::new(),
        Owner::Everyone => "+".into(),
        Owner::Actor(actor) => format!("+{}", actor.as_str()),
    }
}

/// Reads stamps under the caller's policies, with the hook if that is still to run.
async fn tallies(tx: &Tx, agents: &Agents, owners: &[Owner]) -> Result<(Scope, Vec<Agent>)> {
    let (ids, name) = match agents {
        Agents::Exactly(ids) => (Some(&ids[..]), None),
        Agents::From(Choice::Id(id)) => (Some(std::slice::from_ref(id)), None),
        Agents::From(Choice::Name(name)) => {
            check::filled("agent", name, check::MAX_NAME_BYTES)?;
            (None, Some(name.as_str()))
        }
        Agents::From(Choice::Unsaid) => (None, None),
    };
    let arguments = [
        Literal::ids(ids),
        Literal::hex(name),
        Literal::flag(matches!(agents, Agents::From(_))),
        Literal::each_hex(owners.iter().map(column)),
    ];
    type Sums = Option<[i64; 4]>;
    let (now, mut found): (_, Vec<(Agent, Vec<Sums>)>) = tx.call("read_stamps", &arguments).await?;
    // In one order, so that equal scores fall the same way everywhere.
    found.sort_unstable_by_key(|(agent, _)| agent.id);
    found.dedup_by_key(|(agent, _)| agent.id);
    let stamped = |agent: &Agent, owner: &Owner, [hash, size, active, terms]: [i64; 4]| Stamped {
        partition: Partition {
            agent: agent.id,
            owner: owner.clone(),
        },
        stamp: Stamp { hash, size },
        active,
        terms,
    };
    let each = found.iter().flat_map(|(agent, sums)| {
        owners
            .iter()
            .zip(sums)
            .filter_map(|(owner, sums)| Some(stamped(agent, owner, (*sums)?)))
    });
    let partitions = each.filter(|one| one.stamp != Stamp::default()).collect();
    Ok((
        Scope { partitions, now },
        found.into_iter().map(|(agent, _)| agent).collect(),
    ))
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

const SUMS: &str = "sum(active), sum(searchable), sum(terms), bit_xor(stamp)";

/// Leaves one tally for the whole agent, one for its shared memories, and one for each of these actors. No sum changes.
pub(super) async fn fold(tx: &WriteTx, agent: Uuid, actors: Vec<String>) -> Result<()> {
    let actors = actors.into_iter().map(|actor| Owner::of_row(Some(actor)));
    let owners = Vec::from_iter(
        [Owner::Everyone, Owner::Shared]
            .into_iter()
            .chain(actors)
            .map(|owner| column(&owner)),
    );
    // What this statement cannot see comes from its snapshot's oldest transaction, or a later one. An actor
    // who has nothing left is no longer named.
    let fold = format!("WITH unfolded AS (
         SELECT whose, unnest(xids) AS xid, unnest(ids) AS id FROM unnest($3::text[]) whose, LATERAL (
             SELECT array_agg(xid) AS xids, array_agg(id) AS ids FROM live_tallies($1, $2, whose) HAVING count(*) > 1) live),
     folded AS (DELETE FROM memory_tallies WHERE org_id = $1 AND ctid = ANY(ARRAY(SELECT t.ctid FROM unfolded u, LATERAL (
         SELECT ctid FROM memory_tallies WHERE org_id = $1 AND agent_id = $2 AND owner = u.whose AND xid = u.xid AND id = u.id {}) t)) RETURNING *)
     SELECT jsonb_agg(sums) FROM (SELECT actor_id, {SUMS}, pg_snapshot_xmin(pg_current_snapshot()) AS floor FROM folded GROUP BY actor_id) sums (actor, active, searchable, terms, stamp)
     WHERE (active, searchable, terms, stamp) <> (0, 0, 0, 0) OR coalesce(actor, '') = ''", hint::PER_ROW);
    let sums = tx
        .sql(fold)
        .bind(agent)
        .bind(owners)
        .value::<Option<serde_json::Value>>()
        .await?;
    // In one statement, Citus would send the deleted rows to every node.
    if let Some(sums) = sums.flatten() {
        let insert = tx.sql("INSERT INTO memory_tallies (org_id, agent_id, actor_id, active, searchable, terms, stamp, floor)
            SELECT $1, $2, sums.* FROM jsonb_to_recordset($3) sums (actor text, active bigint, searchable bigint, terms bigint, stamp bigint, floor xid8)");
        insert.bind(agent).bind(sums).execute().await?;
    }
    Ok(())
}

/// Makes an agent's tallies agree with its rows again, after those were changed with the triggers off.
pub(super) async fn repair(tx: &WriteTx, agent: Uuid) -> Result<()> {
    // Two repairs at once would cancel each other out. Writers may go on: they change both sides alike.
    tx.sql("SELECT true FROM pg_advisory_xact_lock(hashtextextended('repair ' || $1::uuid, 0))")
        .execute()
        .await?;
    let differences = format!("INSERT INTO memory_tallies (org_id, agent_id, actor_id, active, searchable, terms, stamp)
         SELECT $1, $2, actor, {SUMS} FROM (
             SELECT actor, (status = 'active')::int AS active, 1 AS searchable, term_count AS terms, token_hash(cache_token) AS stamp
             FROM memories, unnest(ARRAY[actor_id, '']) actor WHERE org_id = $1 AND agent_id = $2 AND {} AND status <> 'quarantined'
             UNION ALL SELECT actor_id, -active, -searchable, -terms, stamp FROM memory_tallies WHERE org_id = $1 AND agent_id = $2) both_sides
         GROUP BY actor HAVING ({SUMS}) <> (0, 0, 0, 0)", hint::MEMORIES_OF_AGENT);
    tx.sql(differences).bind(agent).execute().await.map(drop)
}
