//! What a prompt should have: an end user's profile, and then what best answers a query, within a number of tokens.

mod page;

use std::collections::HashSet;

use chrono_tz::Tz;
use uuid::Uuid;

pub(crate) use self::page::without_frames;
use self::page::{Page, Section};
use super::{
    Reader, ScreenedMemory,
    read::{filter::Filter, hydrate::Allowed},
    row::READABLE,
    search::{Hit, Mode, Search},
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
/// So does one that is not this sure, unless its odds stand out from the usual and are not far behind the best.
const SURE: f64 = 0.5;
const STANDS_OUT: f64 = 3.0;
const FAR_BEHIND: f64 = 50.0;
/// The sizes at which a scope is small, and has a middle to speak of.
const FEW: std::ops::Range<usize> = 6..60;
/// The odds that an unrelated memory reaches in a small scope, and the best of them in a large one.
const CHANCE: f64 = 0.13;
/// The bytes at which a memory needs twice the odds of a short one.
const LONG: usize = 800;
const SHORT_TURN: usize = 40;
/// How much less likely to answer a hit's partner is than the hit.
const PARTNER_BEHIND: f64 = 20.0;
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

/// A memory that may go in, with the odds that it answers and the turn that it needs.
struct Offer {
    memory: ScreenedMemory,
    odds: f64,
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
        let profile = self
            .profile(
                &scope,
                recall.actor.is_some() || self.caller.tenant.actor().is_some(),
                search.first,
            )
            .await?;

        let offers = if is_asked {
            self.offers(
                self.hits(&scope, &search, &filter, vector).await?,
                scope.size(),
            )
            .await?
        } else {
            let hot = self.hottest(&scope, &filter, MAX_ITEMS).await?;
            hot.into_iter()
                .map(|memory| Offer {
                    memory,
                    odds: 1.0,
                    partner: None,
                })
                .collect()
        };
        self.caller.tenant.count_search();
        let names_users = scope
            .partitions
            .iter()
            .any(|one| one.partition.owner == Owner::Everyone);
        // The tokenizer is slow enough to hold up other requests.
        Ok(tokio::task::spawn_blocking(move || {
            let mut page = Page::new(budget, recall.time_zone, names_users);
            fill(&mut page, &profile, &offers);
            page.finish()
        })
        .await?)
    }

    /// The hits that are worth their room, among `size` memories, with those first that promise most for their length.
    async fn offers(&self, mut hits: Vec<Hit>, size: usize) -> Result<Vec<Offer>> {
        let odds = |hit: &Hit| hit.score / (1.0 + 1e-9 - hit.score);
        // Among few memories even the unrelated have some score, so the middle one's is the measure.
        let usual = hits
            .get(size / 2)
            .filter(|_| FEW.contains(&size))
            .map_or(0.0, odds);
        let best = hits.first().map_or(0.0, odds);
        let least =
            (STANDS_OUT * usual)
                .max(best / FAR_BEHIND)
                .max(if size < FEW.end || best < CHANCE {
                    CHANCE
                } else {
                    0.0
                });
        hits.retain(|hit| hit.score >= SURE || odds(hit) >= least);

        let mut partners = self
            .snapshot
            .load_all(&Vec::from_iter(hits.iter().filter_map(|hit| hit.partner)))
            .await?
            .into_iter();
        let (mut offers, length) = (Vec::new(), |memory: &ScreenedMemory| {
            memory.text.content.len()
        });
        for hit in hits {
            let mut partner = hit
                .partner
                .and_then(|_| partners.next().flatten())
                .filter(|partner| length(partner) <= PARTNER_BYTES);
            // A short turn means nothing without the other. Longer ones can stand alone.
            if let Some(memory) =
                partner.take_if(|partner| length(partner).min(length(&hit.memory)) >= SHORT_TURN)
            {
                offers.push(Offer {
                    memory,
                    odds: odds(&hit) / PARTNER_BEHIND,
                    partner: None,
                });
            }
            offers.push(Offer {
                odds: odds(&hit),
                memory: hit.memory,
                partner,
            });
        }
        let worth = |offer: &Offer| offer.odds / (length(&offer.memory) + LONG) as f64;
        offers.sort_by(|a, b| worth(b).total_cmp(&worth(a)));
        Ok(offers)
    }

    /// The end user's memories that have a key, latest first. With no end user, the shared ones that have.
    async fn profile(
        &self,
        scope: &Scope,
        has_user: bool,
        most: usize,
    ) -> Result<Vec<ScreenedMemory>> {
        let is_own = |owner: &Owner| matches!(owner, Owner::Actor(_));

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

fn fill(page: &mut Page, profile: &[ScreenedMemory], offers: &[Offer]) {
    // A long profile leaves half to the rest, and then has what that leaves.
    let reserve = if offers.is_empty() {
        0
    } else {
        page.room() / 2
    };
    for memory in profile {
        page.add(Section::Profile, memory, reserve);
    }
    let in_profile = HashSet::<Uuid>::from_iter(profile.iter().map(|memory| memory.id));
    for Offer {
        memory, partner, ..
    } in offers
    {
        let section = if in_profile.contains(&memory.id) {
            Section::Profile
        } else {
            Section::Memories
        };
        if page.add(section, memory, 0)
            && let Some(partner) = partner
        {
            page.add(Section::Memories, partner, 0);
        }
    }
    for memory in profile {
        page.add(Section::Profile, memory, 0);
    }
}
