//! How much of each question's evidence a search finds, and whether its scores tell an answer from
//! a non-answer, and how much reaches the text of `recall`, through the API of a running `memward dev` with default settings.
//!
//! `cargo bench --bench retrieval -- FILE...`. `support::data` has the layouts. Each run makes a new org.

mod support;

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde_json::{Value, json};
use support::{
    Client,
    data::{self, Agent, Set, mean, recall, separation},
};

const MODES: [&str; 3] = ["HYBRID", "TEXT", "VECTOR"];
const BUDGETS: [usize; 3] = [500, 2000, 8000];
const MIN_SCORES: [f64; 4] = [0.1, 0.2, 0.3, 0.5];
/// A set with this few agents gets a row for each, because each is a language of its own.
const LISTED: usize = 3;

/// What came of one agent's questions.
#[derive(Default)]
struct Outcome {
    /// For each mode, each question's recall.
    recalls: [Vec<f64>; 3],
    /// The score of the best evidence on each page that has some.
    answers: Vec<f64>,
    /// The best score of each question in another conversation.
    others: Vec<f64>,
    /// For each budget and question: the evidence in `recall`'s text, its tokens, and the evidence in plainly packed hits.
    packed: [Vec<[f64; 3]>; 3],
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let sets: Vec<Set> = support::arguments()
        .iter()
        .map(|path| data::read(path))
        .collect::<Result<_>>()?;
    if sets.is_empty() {
        eprintln!("usage: cargo bench --bench retrieval -- FILE...");
        return Ok(());
    }
    let client = Client::create_org("retrieval")?;
    let mut outcomes = Vec::new();
    for set in &sets {
        eprintln!("storing and searching {}", set.name);
        outcomes.push(measure(&client, set).await?);
    }

    println!(
        "| data | first | {} |\n|{}",
        MODES.join(" | "),
        " --- |".repeat(5)
    );
    for (set, outcomes) in sets.iter().zip(&outcomes) {
        let each = outcomes
            .chunks(1)
            .enumerate()
            .filter(|_| outcomes.len() <= LISTED)
            .map(|(at, one)| (format!("{}, agent {}", set.name, at + 1), one));
        for (name, outcomes) in [(set.name.clone(), &outcomes[..])].into_iter().chain(each) {
            let by_mode = [0, 1, 2].map(|mode| {
                format!(
                    "{:.3}",
                    mean(outcomes.iter().flat_map(|one| &one.recalls[mode]).copied())
                )
            });
            println!(
                "| {name} | {} | {} |",
                set.agents[0].first,
                by_mode.join(" | ")
            );
        }
    }
    let columns = MIN_SCORES.map(|least| format!("kept and dropped at {least}"));
    println!(
        "\n| data | answer over non-answer | {} |\n|{}",
        columns.join(" | "),
        " --- |".repeat(6)
    );
    for (set, outcomes) in sets
        .iter()
        .zip(&outcomes)
        .filter(|(_, outcomes)| !outcomes[0].others.is_empty())
    {
        let answers = Vec::from_iter(outcomes.iter().flat_map(|one| &one.answers).copied());
        let others = Vec::from_iter(outcomes.iter().flat_map(|one| &one.others).copied());
        let share = |scores: &[f64], least: f64| {
            100.0 * mean(scores.iter().map(|score| f64::from(*score >= least)))
        };
        let cells = MIN_SCORES.map(|least| {
            format!(
                "{:.0}%, {:.0}%",
                share(&answers, least),
                100.0 - share(&others, least)
            )
        });
        println!(
            "| {} | {:.3} | {} |",
            set.name,
            separation(&answers, &others),
            cells.join(" | ")
        );
    }
    println!(
        "\n| data | tokens allowed | recall | tokens used | hits packed in order |\n|{}",
        " --- |".repeat(5)
    );
    for (set, outcomes) in sets
        .iter()
        .zip(&outcomes)
        .filter(|(_, outcomes)| !outcomes[0].others.is_empty())
    {
        for (at, budget) in BUDGETS.iter().enumerate() {
            let [found, tokens, plain] = [0, 1, 2].map(|part| {
                mean(
                    outcomes
                        .iter()
                        .flat_map(|one| &one.packed[at])
                        .map(|each| each[part]),
                )
            });
            println!(
                "| {} | {budget} | {found:.3} | {tokens:.0} | {plain:.3} |",
                set.name
            );
        }
    }
    Ok(())
}

/// What a hit takes on a line of its own, after its date.
fn tokens(content: &str, time: Option<DateTime<Utc>>) -> usize {
    let line = format!("{}: {content}\n", time.unwrap_or_default().date_naive());
    tiktoken_rs::o200k_base_singleton()
        .encode_ordinary(&line)
        .len()
}

/// Takes the hits in order, passing over each that does not fit.
fn pack(hits: &[usize], lengths: &[usize], mut room: usize) -> Vec<usize> {
    let fits = |row: &usize| {
        room.checked_sub(lengths[*row])
            .map(|left| room = left)
            .is_some()
    };
    hits.iter().copied().filter(fits).collect()
}

async fn store(client: &Client, name: &str, agent: &Agent) -> Result<Value> {
    let id = client.create_agent(name).await?;
    let inputs = agent.memories.iter().enumerate().map(|(row, memory)| {
        json!({
            "agentId": id, "content": memory.content, "sessionId": memory.session_id,
            "observedAt": memory.observed_at, "metadata": {"row": row},
        })
    });
    client.remember(&Vec::from_iter(inputs)).await?;
    Ok(id)
}

async fn measure(client: &Client, set: &Set) -> Result<Vec<Outcome>> {
    let mut ids = Vec::new();
    for (at, agent) in set.agents.iter().enumerate() {
        ids.push(store(client, &format!("{} {at}", set.name), agent).await?);
    }
    let mut outcomes = Vec::new();
    for (at, agent) in set.agents.iter().enumerate() {
        let mut outcome = Outcome::default();
        let lengths = Vec::from_iter(
            agent
                .memories
                .iter()
                .map(|memory| tokens(&memory.content, memory.observed_at)),
        );
        for question in &agent.questions {
            let ask = |id: &Value, mode| {
                client.search(json!({"agentId": id, "query": question.text, "mode": mode, "first": agent.first}))
            };
            for (mode, recalls) in MODES.into_iter().zip(&mut outcome.recalls) {
                let (found, scores, _) = ask(&ids[at], mode).await?;
                recalls.push(recall(&question.evidence, &found));
                let best = found.iter().position(|row| question.evidence.contains(row));
                outcome
                    .answers
                    .extend(best.filter(|_| mode == MODES[0]).map(|best| scores[best]));
            }
            if agent.is_conversation() {
                let (hits, ..) = client
                    .search(json!({"agentId": ids[at], "query": question.text, "first": 100}))
                    .await?;
                for (budget, packed) in BUDGETS.into_iter().zip(&mut outcome.packed) {
                    let (found, tokens) = client.recall(json!({"agentId": ids[at], "query": question.text, "maxTokens": budget})).await?;
                    packed.push([
                        recall(&question.evidence, &found),
                        tokens,
                        recall(&question.evidence, &pack(&hits, &lengths, budget)),
                    ]);
                }
                outcome
                    .others
                    .extend(ask(&ids[(at + 1) % ids.len()], MODES[0]).await?.1.first());
            }
        }
        outcomes.push(outcome);
    }
    Ok(outcomes)
}
