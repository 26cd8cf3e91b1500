//! How often conflict detection fires, with the built-in model.
//!
//! `cargo bench --bench conflicts -- [LOCOMO.json]`. Each text is held against every earlier one,
//! which is at least what the gateway compares it with.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use memward::{embed::Embedder, memory::conflicts::Statement, text::Language};
use serde_json::Value;
use uuid::Uuid;

const PAIRS: &str = include_str!("data/conflict-pairs.txt");

mod support;

#[tokio::main]
async fn main() -> Result<()> {
    let embedder = support::embedder().await?;
    pairs(&embedder).await?;
    match std::env::args().skip(1).find(|arg| !arg.starts_with("--")) {
        Some(path) => locomo(&embedder, &path).await,
        None => Ok(()),
    }
}

/// The pairs of texts, earlier and later, that would open an escalation.
async fn fired<'a>(embedder: &Embedder, texts: &[&'a str]) -> Result<Vec<(&'a str, &'a str)>> {
    let read = |text: &&'a str| Some((*text, Statement::read(text, Language::English)?));
    let statements: Vec<_> = texts.iter().filter_map(read).collect();
    let mut found = Vec::new();
    for (at, (later, statement)) in statements.iter().enumerate() {
        for (earlier, other) in &statements[..at] {
            if statement.disagrees_with(other, 1.0) {
                let texts = vec![earlier.to_string(), later.to_string()];
                let vectors = embedder.embed_documents(Uuid::nil(), texts).await?;
                let pairs = vectors[0].as_slice().iter().zip(vectors[1].as_slice());
                if statement.disagrees_with(other, pairs.map(|(a, b)| a * b).sum::<f32>().into()) {
                    found.push((*earlier, *later));
                }
            }
        }
    }
    Ok(found)
}

async fn pairs(embedder: &Embedder) -> Result<()> {
    let mut counts = BTreeMap::<&str, (usize, usize)>::new();
    for line in PAIRS.lines().filter(|line| !line.starts_with('#')) {
        let parts: Vec<&str> = line.split(" | ").collect();
        let fires = !fired(embedder, &parts[1..]).await?.is_empty();
        if fires != (parts[0] == "conflict") {
            println!("wrong: {line}");
        }
        let (hits, all) = counts.entry(parts[0]).or_default();
        (*hits, *all) = (*hits + usize::from(fires), *all + 1);
    }
    for (label, (hits, all)) in counts {
        println!("{label}: fires on {hits} of {all} pairs");
    }
    Ok(())
}

async fn locomo(embedder: &Embedder, path: &str) -> Result<()> {
    let samples: Vec<Value> = serde_json::from_slice(&std::fs::read(path)?)?;
    let (mut turns, mut escalations) = (0, 0);
    for sample in &samples {
        let sessions = (sample["conversation"].as_object()).context("not a LoCoMo file")?;
        let line = |turn: &Value| {
            Some(format!(
                "{}: {}",
                turn["speaker"].as_str()?,
                turn["text"].as_str()?
            ))
        };
        let lines: Vec<String> = (sessions.values().filter_map(Value::as_array).flatten())
            .filter_map(line)
            .collect();
        turns += lines.len();
        let texts: Vec<&str> = lines.iter().map(String::as_str).collect();
        for (earlier, later) in fired(embedder, &texts).await? {
            println!("fires: {earlier} | {later}");
            escalations += 1;
        }
    }
    println!("LoCoMo: {escalations} escalations on {turns} turns");
    Ok(())
}
