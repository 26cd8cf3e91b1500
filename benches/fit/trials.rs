//! Puts questions to working sets in this process, as the gateway would.

use std::{collections::HashMap, sync::Arc};

use chrono::{DateTime, TimeDelta};
use memward::{
    rank::{
        Facts, Loaded, Outline, Question, Ranked, Scan, Shortlist, Source, Weights, WorkingSet,
    },
    text::{self, Language},
};
use uuid::Uuid;

use crate::data::{self, Agent, Set};

/// Each text's vector, and how well the model reads it.
pub type Vectors = HashMap<String, (Vec<f32>, Option<f32>)>;

/// The sizes of the small scopes that some questions are also put to.
const SMALL: [usize; 3] = [2, 8, 30];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Hybrid,
    Text,
    Vector,
    /// Hybrid, among the evidence and a few other memories.
    Small,
    /// Hybrid, in a conversation that was stored without its sessions.
    Loose,
}

pub struct Trial<'d> {
    pub set: usize,
    pub agent: usize,
    pub kind: Kind,
    pub first: usize,
    /// Empty if the question is put to memories that cannot answer it.
    pub evidence: &'d [usize],
    text: &'d str,
    scope: WorkingSet,
}

/// Every text that needs a vector.
pub fn texts(sets: &[Set]) -> Vec<String> {
    let of_agent = |agent: &Agent| {
        let passages = agent
            .memories
            .iter()
            .flat_map(|memory| text::passages(&memory.content));
        Vec::from_iter(
            passages
                .chain(agent.questions.iter().map(|question| &*question.text))
                .map(String::from),
        )
    };
    sets.iter()
        .flat_map(|set| &set.agents)
        .flat_map(of_agent)
        .collect()
}

fn working_set(agent: &Agent, vectors: &Vectors, has_sessions: bool) -> WorkingSet {
    let load = |(at, memory): (usize, &data::Memory)| {
        let stored = DateTime::UNIX_EPOCH + TimeDelta::seconds(at as i64);
        let facts = Facts {
            id: Uuid::from_u128(at as u128),
            session: memory.session_id.as_deref().filter(|_| has_sessions),
            observed_at: memory.observed_at.unwrap_or(stored),
            created_at: stored,
            ..Facts::default()
        };
        let passages = text::passages(&memory.content)
            .into_iter()
            .flat_map(|passage| &vectors[passage].0);
        Loaded::new(
            &facts,
            &Outline::of(&memory.content, Language::default(), []),
            &Vec::from_iter(passages.copied()),
        )
    };
    let dimension = vectors
        .values()
        .next()
        .map_or(1, |(vector, _)| vector.len());
    WorkingSet::new(dimension).changed(
        |_| false,
        agent.memories.iter().enumerate().map(load).collect(),
    )
}

pub fn all<'d>(sets: &'d [Set], vectors: &Vectors) -> Vec<Trial<'d>> {
    let (mut trials, mut random) = (Vec::new(), fastrand::Rng::with_seed(1));
    for (set, Set { agents, .. }) in sets.iter().enumerate() {
        let scopes = Vec::from_iter(agents.iter().map(|agent| working_set(agent, vectors, true)));
        for (
            agent,
            Agent {
                questions,
                first,
                memories,
            },
        ) in agents.iter().enumerate()
        {
            let loose = agents[agent]
                .is_conversation()
                .then(|| working_set(&agents[agent], vectors, false));
            for (at, data::Question { text, evidence }) in questions.iter().enumerate() {
                let mut ask = |kind, evidence, scope: &WorkingSet| {
                    trials.push(Trial {
                        set,
                        agent,
                        kind,
                        first: *first,
                        evidence,
                        text,
                        scope: scope.clone(),
                    })
                };
                for kind in [Kind::Hybrid, Kind::Text, Kind::Vector] {
                    ask(kind, &evidence[..], &scopes[agent]);
                }
                loose
                    .iter()
                    .for_each(|loose| ask(Kind::Loose, evidence, loose));
                let row = |item: &memward::rank::Item| item.id.as_u128() as usize;

                let wrong = if agents[agent].is_conversation() {
                    scopes[(agent + 1) % agents.len()].clone()
                } else {
                    scopes[agent].changed(|item| evidence.contains(&row(item)), Vec::new())
                };
                ask(Kind::Hybrid, &[], &wrong);
                ask(Kind::Text, &[], &wrong);
                if at % 2 == 0 {
                    let kept =
                        random.choose_multiple(0..memories.len(), SMALL[at / 2 % SMALL.len()]);
                    ask(
                        Kind::Small,
                        &evidence[..1],
                        &scopes[agent].changed(
                            |item| {
                                row(item) != evidence[0]
                                    && (!kept.contains(&row(item)) || evidence.contains(&row(item)))
                            },
                            Vec::new(),
                        ),
                    );
                    ask(
                        Kind::Small,
                        &[],
                        &wrong.changed(|item| !kept.contains(&row(item)), Vec::new()),
                    );
                }
            }
        }
    }
    trials
}

impl Trial<'_> {
    pub fn scan(&self, vectors: &Vectors, weights: &Arc<Weights>) -> Scan {
        let now = DateTime::from_timestamp_secs(1_800_000_000)
            .unwrap_or_default()
            .with_timezone(&chrono_tz::UTC);
        let mut question = Question::read(
            if self.kind == Kind::Vector {
                ""
            } else {
                self.text
            },
            Language::default(),
            now,
        );
        let (vector, fluency) = &vectors[self.text];
        (question.vector, question.fluency) =
            ((self.kind != Kind::Text).then(|| vector.clone()), *fluency);
        Scan::new(
            question,
            vec![Source {
                set: self.scope.clone(),
                census: None,
            }],
            weights.clone(),
        )
    }

    /// The page that a search would give.
    pub fn page(&self, vectors: &Vectors, weights: &Arc<Weights>) -> Vec<Ranked> {
        let (mut scan, mut shortlist) = (
            self.scan(vectors, weights),
            Shortlist::for_page_of(self.first),
        );
        while shortlist.room() > 0 && scan.remaining() > 0 {
            scan.next(shortlist.room())
                .into_iter()
                .for_each(|candidate| shortlist.offer(candidate));
        }
        let mut page = scan.rank(&shortlist);
        page.truncate(self.first);
        page
    }
}
