//! Recall@10 on LoCoMo, by category and mode, through the API of a running `memward dev`.
//!
//! `cargo bench --bench locomo -- LOCOMO.json`. Each run makes a new org.

mod support;

use anyhow::Result;
use serde_json::json;
use support::{Client, locomo, mean, median_ms, recall};

/// A row of the report, its mode, and whether the caller brings the query's vector.
const RUNS: [(&str, &str, bool); 4] = [
    ("HYBRID", "HYBRID", false),
    ("HYBRID, vector given", "HYBRID", true),
    ("TEXT", "TEXT", false),
    ("VECTOR, vector given", "VECTOR", true),
];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let [path] = &support::arguments()[..] else {
        eprintln!("usage: cargo bench --bench locomo -- LOCOMO.json");
        return Ok(());
    };
    let conversations = locomo::read(path)?;
    let client = Client::create_org("locomo")?;
    let mut asked = Vec::new();
    for conversation in &conversations {
        eprintln!(
            "storing the {} turns of {}",
            conversation.turns.len(),
            conversation.name
        );
        let agent = client.create_agent(&conversation.name).await?;
        let inputs = conversation.turns.iter().enumerate().map(|(row, turn)| {
            json!({"agentId": agent, "content": turn.content, "sessionId": turn.session, "observedAt": turn.observed_at, "metadata": {"row": row}})
        });
        client.remember(&inputs.collect::<Vec<_>>()).await?;
        asked.extend(
            conversation
                .questions
                .iter()
                .map(|question| (agent.clone(), question)),
        );
    }
    let vectors = support::embed(
        asked
            .iter()
            .map(|(_, question)| question.text.clone())
            .collect(),
    )
    .await?;

    println!("recall@10 of {} questions\n", asked.len());
    println!(
        "| mode | all | {} | median ms |\n|{}",
        locomo::CATEGORIES.join(" | "),
        " --- |".repeat(7)
    );
    for (name, mode, is_given) in RUNS {
        let mut results = Vec::new();
        for ((agent, question), vector) in asked.iter().zip(&vectors) {
            let input = json!({"agentId": agent, "query": question.text, "mode": mode, "embedding": is_given.then_some(vector)});
            let (found, took) = client.search(input).await?;
            results.push((question.category, recall(&question.evidence, &found), took));
        }
        print!(
            "| {name} | {:.3} |",
            mean(results.iter().map(|result| result.1))
        );
        for category in 0..locomo::CATEGORIES.len() {
            print!(
                " {:.3} |",
                mean(
                    results
                        .iter()
                        .filter(|result| result.0 == category)
                        .map(|result| result.1)
                )
            );
        }
        println!(" {:.1} |", median_ms(results.iter().map(|result| result.2)));
    }
    Ok(())
}
