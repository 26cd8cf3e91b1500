//! What a prompt should have: an end user's profile, and then what best answers a query, within a number of tokens.

mod page;

use std::collections::HashSet;

use chrono_tz::Tz;
use uuid::Uuid;

pub(crate) use self::page::without_frames;
use self::page::{Page, Section};
use super::{
    Reader, Role, ScreenedMemory,
    read::{filter::Filter, hydrate::Allowed},
    row::READABLE,
    search::{Mode, Search},
    stamps::{self, Agents, Meant, Scope},
};
use crate::{
    error::{Code, Result},
    page::MAX_ITEMS,
    tenant::{ActorId, Owner},
};

pub const DEFAULT_TOKENS: i32 = 2000;
const MAX_TOKENS: i32 = 32_000;
/// About the fewest tokens that a memory takes, and the most memories that are weighed.
const SMALL: usize = 20;
const MAX_CANDIDATES: usize = 500;
/// A memory that scores less only fills the space.
const LEAST_SCORE: f64 = 0.02;
/// How much a memory's length counts against the odds that it answers.
const LENGTH: f64 = 0.56;
/// A longer turn comes in on its own merits or not at all.
const PARTNER_BYTES: usize = 400;

/// What to recall.
pub struct Recall {
    pub agents: Agents,
    /// Whose memories, beside the shared ones.
    pub actor: Option<ActorId>,
    pub shared: Option<bool>,
    pub all_actors: bool,
    pub query: Option<String>,
    pub embedding: Option<Vec<f32>>,
    pub max_tokens: i32,
    pub time_zone: Tz,
}

/// Text for a prompt, and the memories in it, in its order.
pub struct Recalled {
    pub text: String,
    pub tokens: usize,
    pub memories: Vec<ScreenedMemory>,
}

/// A memory that may go in, with its score and the turn that it needs.
struct Offer {
    memory: ScreenedMemory,
    score: f64,
    partner: Option<ScreenedMemory>,
}

impl Reader {
    /// With no query, the hot set stands in for the best matches.
    pub async fn recall(&self, recall: Recall) -> Result<Recalled> {
        if !(1..=MAX_TOKENS).contains(&recall.max_tokens) {
            return Err(Code::BadInput.error(format!("maxTokens: must be from 1 to {MAX_TOKENS}")));
        }
        let (budget, filter) = (
            recall.max_tokens as usize,
            Filter {
                shared: recall.shared,
                ..Filter::default()
            },
        );
        let mut search = Search {
            agents: recall.agents,
            query: recall.query.filter(|query| !query.trim().is_empty()),
            embedding: recall.embedding,
            mode: Mode::Hybrid,
            filter: filter.clone(),
            all_actors: recall.all_actors,
            first: 0,
            min_score: Some(LEAST_SCORE),
            recency_weight: None,
            time_zone: recall.time_zone,
        };
        let is_asked = search.query.is_some() || search.embedding.is_some();
        let mut vector = None;
        if is_asked {
            search.check()?;
            vector = self
                .snapshot
                .before_connecting(self.query_vector(&mut search))
                .await?;
        }
        search.first = (budget / SMALL).clamp(MAX_ITEMS, MAX_CANDIDATES);
        let meant = Meant {
            filter: &filter,
            actor: recall.actor.as_ref(),
            all_actors: recall.all_actors,
            ways: "actorId, shared: true",
        };
        let scope = stamps::scope(&self.snapshot, &search.agents, &meant).await?;
        let profile = self.profile(&scope, search.first).await?;

        let mut offers = Vec::new();
        if is_asked {
            let hits = self.hits(&scope, &search, &filter, vector).await?;
            let mut partners = self
                .snapshot
                .load_all(&Vec::from_iter(hits.iter().filter_map(|hit| hit.partner)))
                .await?
                .into_iter();
            offers.extend(hits.into_iter().map(|hit| Offer {
                partner: hit.partner.and_then(|_| partners.next().flatten()),
                memory: hit.memory,
                score: hit.score,
            }));
        } else {
            let hot = self.hottest(&scope, &filter, MAX_ITEMS).await?;
            offers.extend(hot.into_iter().map(|memory| Offer {
                memory,
                score: 1.0,
                partner: None,
            }));
        }
        let names_users = scope
            .partitions
            .iter()
            .any(|one| one.partition.owner == Owner::Everyone);
        // The tokenizer is slow enough to hold up other requests.
        Ok(tokio::task::spawn_blocking(move || {
            let mut page = Page::new(budget, recall.time_zone, names_users);
            fill(&mut page, profile, offers, is_asked);
            page.finish()
        })
        .await?)
    }

    /// The end user's memories that have a key, latest first. With no end user, the shared ones that have.
    async fn profile(&self, scope: &Scope, most: usize) -> Result<Vec<ScreenedMemory>> {
        let is_own = |owner: &Owner| matches!(owner, Owner::Actor(_));
        let has_user = scope
            .partitions
            .iter()
            .any(|one| is_own(&one.partition.owner));
        let mut sql = self.snapshot.tx().sql("").bind(most as i64);
        let meant = scope
            .partitions
            .iter()
            .map(|one| one.partition.clone())
            .filter(|partition| is_own(&partition.owner) == has_user);
        let selects = Vec::from_iter(meant.map(|mut partition| {
if !has_user { partition.owner = Owner::Shared; }
format!("SELECT id, cache_token, updated_at FROM memories m WHERE {} AND key IS NOT NULL AND status = 'active' AND {READABLE}", partition.conditions(&mut sql))
}));
        if selects.is_empty() {
            return Ok(Vec::new());
        }
        sql.push(&format!(
            "SELECT id, cache_token FROM ({}) keyed ORDER BY updated_at DESC, id DESC LIMIT $2",
            selects.join(" UNION ALL ")
        ));
        let allowed = Vec::from_iter(
            sql.values::<(Uuid, Uuid)>()
                .await?
                .into_iter()
                .map(|(id, token)| Allowed(id, token)),
        );
        Ok(self
            .snapshot
            .load_all(&allowed)
            .await?
            .into_iter()
            .flatten()
            .collect())
    }
}

fn fill(page: &mut Page, profile: Vec<ScreenedMemory>, mut offers: Vec<Offer>, is_asked: bool) {
    offers.retain(|offer| offer.memory.role != Some(Role::System));
    // A long profile leaves half to the rest, and then has what that leaves.
    let reserve = if offers.is_empty() {
        0
    } else {
        page.room() / 2
    };
    for memory in &profile {
        page.add(Section::Profile, memory, reserve);
    }
    let in_profile = HashSet::<Uuid>::from_iter(profile.iter().map(|memory| memory.id));
    if is_asked {
        // The best match whatever its length, and then those that promise most for their length.
        let worth = |offer: &Offer| {
            (offer.score / (1.0 + 1e-9 - offer.score)).ln()
                - (offer.memory.text.content.len() as f64 + 40.0).ln() * LENGTH
        };
        offers
            .get_mut(1..)
            .unwrap_or_default()
            .sort_by(|a, b| worth(b).total_cmp(&worth(a)));
    }
    for Offer {
        memory, partner, ..
    } in &offers
    {
        let section = if in_profile.contains(&memory.id) {
            Section::Profile
        } else {
            Section::Memories
        };
        if page.add(section, memory, 0)
            && let Some(partner) = partner
            && partner.role != Some(Role::System)
            && partner.text.content.len() <= PARTNER_BYTES
        {
            page.add(Section::Memories, partner, 0);
        }
    }
    for memory in &profile {
        page.add(Section::Profile, memory, 0);
    }
}
