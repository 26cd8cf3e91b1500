//! Reads the public retrieval sets: LoCoMo's own layout, and files with an agent on each line.

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
};

use anyhow::{Context, Result};
use chrono::{DateTime, NaiveDateTime, Utc};
use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

/// One file's agents.
pub struct Set {
    pub name: String,
    pub agents: Vec<Agent>,
}

pub struct Agent {
    pub memories: Vec<Memory>,
    pub questions: Vec<Question>,
    /// How many hits count.
    pub first: usize,
}

impl Agent {
    /// Otherwise its set's agents are about the same things, and each might answer another's questions.
    pub fn is_conversation(&self) -> bool {
        self.memories
            .iter()
            .any(|memory| memory.session_id.is_some())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Memory {
    pub content: String,
    pub session_id: Option<String>,
    pub observed_at: Option<DateTime<Utc>>,
    #[serde(default)]
    metadata: Value,
}

pub struct Question {
    pub text: String,
    /// Positions among the memories. Never empty.
    pub evidence: Vec<usize>,
}

/// A `.jsonl` file has an agent on each line. Any other is in the layout of `locomo10.json`.
pub fn read(path: &str) -> Result<Set> {
    let file = std::fs::read(path).with_context(|| format!("cannot read {path}"))?;
    let agents: Result<_> = if path.ends_with(".jsonl") {
        serde_json::Deserializer::from_slice(&file)
            .into_iter()
            .map(|line| Ok(agent(line?)))
            .collect()
    } else {
        serde_json::from_slice::<Vec<Sample>>(&file)?
            .into_iter()
            .map(conversation)
            .collect()
    };
    let name = Path::new(path)
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into();
    Ok(Set {
        name,
        agents: agents.with_context(|| format!("cannot read {path}"))?,
    })
}

#[derive(Deserialize)]
struct Line {
    memories: Vec<Memory>,
    questions: Vec<Labelled>,
    first: usize,
}

#[derive(Deserialize)]
struct Labelled {
    query: String,
    /// Values of `metadata.turn`.
    evidence: Vec<Value>,
}

fn agent(
    Line {
        memories,
        questions,
        first,
    }: Line,
) -> Agent {
    let question = |asked: Labelled| {
        let evidence = Vec::from_iter(
            (0..memories.len())
                .filter(|at| asked.evidence.contains(&memories[*at].metadata["turn"])),
        );
        (!evidence.is_empty()).then_some(Question {
            text: asked.query,
            evidence,
        })
    };
    Agent {
        questions: questions.into_iter().filter_map(question).collect(),
        memories,
        first,
    }
}

#[derive(Deserialize)]
struct Sample {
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

/// LoCoMo's category of questions that have no answer.
const UNANSWERABLE: usize = 5;

/// A turn is stored as "Speaker: words [photo: caption]".
fn conversation(sample: Sample) -> Result<Agent> {
    let (mut memories, mut positions) = (Vec::new(), HashMap::new());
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
            positions.insert(said.dia_id, memories.len());
            memories.push(Memory {
                content: format!("{}: {}{photo}", said.speaker, said.text),
                session_id: Some(format!("s{number}")),
                observed_at: Some(observed_at),
                metadata: Value::Null,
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
        let evidence =
            BTreeSet::from_iter(named.filter_map(|id| positions.get(id.as_str()).copied()));
        (asked.category != UNANSWERABLE && !evidence.is_empty()).then(|| Question {
            text: asked.question,
            evidence: Vec::from_iter(evidence),
        })
    });
    Ok(Agent {
        questions: questions.collect(),
        memories,
        first: 10,
    })
}

/// The share of `wanted` that is among `found`.
pub fn recall(wanted: &[usize], found: &[usize]) -> f64 {
    wanted.iter().filter(|row| found.contains(row)).count() as f64 / wanted.len() as f64
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values
        .into_iter()
        .fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

/// The chance that an answer has a higher score than a non-answer.
pub fn separation(answers: &[f64], others: &[f64]) -> f64 {
    mean(answers.iter().flat_map(|answer| {
        others
            .iter()
            .map(move |other| f64::from(answer > other) + f64::from(answer == other) / 2.0)
    }))
}
