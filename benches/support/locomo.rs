//! Reads a file in the layout of LoCoMo's `locomo10.json`.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result};
use chrono::{DateTime, NaiveDateTime, Utc};
use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

/// The last category is of questions that have no answer.
pub const CATEGORIES: [&str; 4] = ["multi-hop", "temporal", "open-domain", "single-hop"];

pub struct Conversation {
    pub name: String,
    pub turns: Vec<Turn>,
    pub questions: Vec<Question>,
}

pub struct Turn {
    /// "Speaker: words [photo: caption]".
    pub content: String,
    pub session: String,
    pub observed_at: DateTime<Utc>,
}

pub struct Question {
    pub text: String,
    /// A position in [`CATEGORIES`].
    pub category: usize,
    /// Positions among the turns. Never empty.
    pub evidence: Vec<usize>,
}

#[derive(Deserialize)]
struct Sample {
    sample_id: String,
    conversation: Map<String, Value>,
    qa: Vec<Asked>,
}

#[derive(Deserialize)]
struct Said {
    speaker: String,
    dia_id: String,
    text: String,
    blip_caption: Option<String>,
}

#[derive(Deserialize)]
struct Asked {
    question: String,
    category: usize,
    #[serde(default)]
    evidence: Vec<String>,
}

pub fn read(path: &str) -> Result<Vec<Conversation>> {
    let file = std::fs::read(path).with_context(|| format!("cannot read {path}"))?;
    serde_json::from_slice::<Vec<Sample>>(&file)?
        .into_iter()
        .map(conversation)
        .collect()
}

fn conversation(sample: Sample) -> Result<Conversation> {
    let (mut turns, mut positions) = (Vec::new(), HashMap::new());
    for number in 1.. {
        let Some(session) = sample.conversation.get(&format!("session_{number}")) else {
            break;
        };
        let time = sample
            .conversation
            .get(&format!("session_{number}_date_time"))
            .and_then(Value::as_str)
            .context("a session has no time")?;
        let observed_at = NaiveDateTime::parse_from_str(time, "%I:%M %p on %d %B, %Y")?.and_utc();
        for said in Vec::<Said>::deserialize(session)? {
            let photo = said
                .blip_caption
                .map(|caption| format!(" [photo: {caption}]"))
                .unwrap_or_default();
            positions.insert(said.dia_id, turns.len());
            turns.push(Turn {
                content: format!("{}: {}{photo}", said.speaker, said.text),
                session: format!("s{number}"),
                observed_at,
            });
        }
    }
    // Some entries name several turns, and a few name none that exists.
    let turn_id = Regex::new(r"D\d+:\d+")?;
    let questions = sample.qa.into_iter().filter_map(|asked| {
        let named = asked
            .evidence
            .iter()
            .flat_map(|entry| turn_id.find_iter(entry));
        let evidence: BTreeSet<usize> = named
            .filter_map(|id| positions.get(id.as_str()).copied())
            .collect();
        let category = asked
            .category
            .checked_sub(1)
            .filter(|category| *category < CATEGORIES.len() && !evidence.is_empty())?;
        Some(Question {
            text: asked.question,
            category,
            evidence: evidence.into_iter().collect(),
        })
    });
    Ok(Conversation {
        name: sample.sample_id,
        questions: questions.collect(),
        turns,
    })
}
