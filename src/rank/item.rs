//! One memory as a working set holds it. None of it is text.

use std::hash::BuildHasher;

use chrono::{DateTime, Utc};
use rustc_hash::FxBuildHasher;
use uuid::Uuid;

use super::{
    keys::{self, Key},
    outline::{self, Outline},
    vectors,
};

/// What a memory's row says, beside its outline and its vectors.
#[derive(Clone, Copy, Default)]
pub struct Facts<'r> {
    pub id: Uuid,
    pub token: Uuid,
    pub agent: Uuid,
    pub actor: Option<&'r str>,
    pub session: Option<&'r str>,
    pub observed_at: DateTime<Utc>,
    pub created_at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
    pub is_active: bool,
    pub helpful_votes: i32,
    pub unhelpful_votes: i32,
}

/// A memory's identity and times. Times are in microseconds since 1970.
#[derive(Clone, Copy)]
pub struct Item {
    pub id: Uuid,
    pub token: Uuid,
    pub observed_at: i64,
    pub created_at: i64,
    pub expires_at: i64,
    pub is_active: bool,
    /// A hash of its agent, its end user and its session, or 0 if it has no session.
    pub(super) conversation: u64,
    /// What it shares with the same end user's copies of its text.
    pub(super) copy: u64,
    /// The first and last word of its speaker's name.
    pub(super) speaker: [Option<Key>; 2],
    pub(super) length: u32,
    /// From -1 for all against to 1 for all in favour.
    pub(super) votes: f32,
    /// It begins with a name and a colon, whether or not that is a speaker.
    pub(super) has_label: bool,
    pub(super) asks: bool,
    pub(super) is_first_person: bool,
    pub(super) is_by_assistant: bool,
    pub(super) has_number: bool,
    pub(super) has_time: bool,
}

impl Item {
    /// The order of a working set, which puts each conversation's turns side by side as they were said.
    pub(super) fn order(&self) -> (u64, i64, i64, Uuid) {
        (
            self.conversation,
            self.observed_at,
            self.created_at,
            self.id,
        )
    }

    /// Someone said it in a conversation, and it is not a note or a fact.
    pub(super) fn is_turn(&self) -> bool {
        self.conversation != 0 || self.has_label
    }

    /// Its part of its partition's stamp. The SQL function `token_hash` is the same.
    pub fn token_hash(&self) -> i64 {
        let (high, low) = self.token.as_u64_pair();
        (high ^ low).cast_signed()
    }
}

/// An item with its terms and vectors, on its way into a working set.
pub struct Loaded {
    pub(super) item: Item,
    /// Each key that it is filed under, and how often.
    pub(super) keys: Vec<(Key, u8)>,
    /// One for each passage, end to end.
    pub(super) vectors: Vec<i16>,
}

impl Loaded {
    /// `vectors` are the values of all its vectors, end to end.
    pub fn new(facts: &Facts<'_>, outline: &Outline, vectors: &[f32]) -> Self {
        let (helpful, unhelpful) = (
            facts.helpful_votes.max(0) as f32,
            facts.unhelpful_votes.max(0) as f32,
        );
        let mut item = Item {
            id: facts.id,
            token: facts.token,
            observed_at: facts.observed_at.timestamp_micros(),
            created_at: facts.created_at.timestamp_micros(),
            expires_at: facts
                .expires_at
                .map_or(i64::MAX, |time| time.timestamp_micros()),
            is_active: facts.is_active,
            conversation: facts.session.map_or(0, |session| {
                FxBuildHasher.hash_one((facts.agent, facts.actor, session)) | 1
            }),
            copy: FxBuildHasher.hash_one(facts.id),
            speaker: [None; 2],
            length: outline.length.max(0).unsigned_abs(),
            votes: (helpful - unhelpful) / (helpful + unhelpful + 2.0),
            has_label: false,
            asks: false,
            is_first_person: false,
            is_by_assistant: false,
            has_number: false,
            has_time: false,
        };
        let mut filed = Vec::with_capacity(outline.terms.len() * 2);
        for (term, &frequency) in outline.terms.iter().zip(&outline.frequencies) {
            match term.as_str() {
                _ if frequency > 0 => {
                    keys::each_filed(term, |key| filed.push((key, frequency.min(255) as u8)))
                }
                outline::ASKS => item.asks = true,
                outline::FIRST_PERSON => item.is_first_person = true,
                outline::COUNTS => item.has_number = true,
                outline::DATES => item.has_time = true,
                outline::BY_ASSISTANT => item.is_by_assistant = true,
                _ => item.read_mark(term, facts),
            }
        }
        Self {
            item,
            keys: filed,
            vectors: vectors.iter().copied().map(vectors::quantize).collect(),
        }
    }

    pub fn item(&self) -> &Item {
        &self.item
    }
}

impl Item {
    fn read_mark(&mut self, mark: &str, facts: &Facts<'_>) {
        if let Some(checksum) = mark.strip_prefix(outline::COPY) {
            self.copy = FxBuildHasher.hash_one((facts.actor, checksum.get(..8)));
        }
        self.has_label |= mark.starts_with(outline::SPEAKER);
        // Outside a conversation, what stands before a colon is a label: "Ticket: closed".
        if let Some(name) = mark
            .strip_prefix(outline::SPEAKER)
            .filter(|_| facts.session.is_some())
        {
            self.speaker[usize::from(self.speaker[0].is_some())] = Some(keys::key(name));
        }
    }
}
