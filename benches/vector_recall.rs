//! Vector recall@10 against exact search, and search latency, for orgs of four sizes in one database.
//!
//! `cargo bench --bench vector_recall -- LOCOMO.json`, against a running `memward dev`. A memory is
//! a seeded blend of the file's turns, in text and in vector, and the queries are its questions.
//! The orgs are noted in the data folder, and a later run with the same file uses them again.

mod support;

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use sqlx::{Connection, PgConnection};
use support::{
    Client,
    data::{self, mean, recall},
    median_ms,
};

const SIZES: [usize; 4] = [30, 500, 10_000, 100_000];
const QUERIES: usize = 100;
const SESSION_TURNS: usize = 25;

/// A quarter of the sessions are shared, and thirty users have the rest.
fn actor(row: usize) -> Option<String> {
    let session = row / SESSION_TURNS;
    (!session.is_multiple_of(4)).then(|| format!("user-{}", session % 40))
}

/// Which memories a search may find.
struct Case {
    name: &'static str,
    /// Keeps this many in a hundred, by a metadata filter.
    percent: Option<usize>,
    bound_to: Option<&'static str>,
}

const CASES: [Case; 5] = [
    Case {
        name: "all",
        percent: None,
        bound_to: None,
    },
    Case {
        name: "5% filter",
        percent: Some(5),
        bound_to: None,
    },
    Case {
        name: "1% filter",
        percent: Some(1),
        bound_to: None,
    },
    Case {
        name: "one actor",
        percent: None,
        bound_to: Some("user-1"),
    },
    Case {
        name: "one actor, 5% filter",
        percent: Some(5),
        bound_to: Some("user-1"),
    },
];

impl Case {
    fn admits(&self, row: usize) -> bool {
        self.percent.is_none_or(|percent| row % 100 < percent)
            && self
                .bound_to
                .zip(actor(row))
                .is_none_or(|(bound, owner)| bound == owner)
    }
}

/// Three turns and their weights, scaled so that the weighted sum of their vectors has unit length.
type Blend = [(usize, f32); 3];

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn mix(blend: &Blend, vectors: &[Vec<f32>]) -> Vec<f32> {
    (0..vectors[0].len())
        .map(|at| {
            blend
                .iter()
                .map(|&(turn, weight)| weight * vectors[turn][at])
                .sum()
        })
        .collect()
}

fn blends(size: usize, vectors: &[Vec<f32>]) -> Vec<Blend> {
    let mut random = fastrand::Rng::with_seed(size as u64);
    let blend = |_| {
        let blend = [1.0, 0.3 + 0.7 * random.f32(), 0.5 * random.f32()]
            .map(|weight| (random.usize(..vectors.len()), weight));
        let sum = mix(&blend, vectors);
        let length = dot(&sum, &sum).sqrt();
        blend.map(|(turn, weight)| (turn, weight / length))
    };
    (0..size).map(blend).collect()
}

/// Makes an org, and returns its key and its agent.
async fn store(
    blends: &[Blend],
    texts: &[String],
    vectors: &[Vec<f32>],
) -> Result<(String, Value)> {
    eprintln!("storing {} memories", blends.len());
    let client = Client::create_org(&format!("recall-{}", blends.len()))?;
    let agent = client.create_agent("recall").await?;
    for start in (0..blends.len()).step_by(100) {
        let inputs = blends.iter().enumerate().skip(start).take(100).map(|(row, blend)| {
            let [first, second] = [0, 1].map(|at| texts[blend[at].0].split(' ').collect::<Vec<_>>());
            let words = [&first[..=first.len() / 2], &second[second.len() / 2..]].concat();
            let mut input = json!({
                "agentId": agent, "sessionId": format!("s{}", row / SESSION_TURNS), "embedding": mix(blend, vectors),
                "content": words.join(" "),
                "category": "EPISODIC", "metadata": {"row": row, "percentile": row % 100},
            });
            match actor(row) { Some(actor) => input["actorId"] = actor.into(), None => input["shared"] = true.into() }
            input
        });
        client.remember(&inputs.collect::<Vec<_>>()).await?;
    }
    Ok((client.key, agent))
}

/// A version that puts the largest org into the HNSW index must have done so before it is timed.
async fn wait_for_index() -> Result<()> {
    let mut admin = PgConnection::connect(&support::dev("adminDatabaseUrl")?).await?;
    let busy = "SELECT EXISTS (SELECT FROM due_work())";
    eprintln!("waiting for the background jobs");
    while sqlx::query_scalar(busy).fetch_one(&mut admin).await? {
        tokio::time::sleep(Duration::from_secs(2)).await;
    }

    // What autovacuum would soon do, in the middle of the timings.
    sqlx::raw_sql("VACUUM ANALYZE").execute(&mut admin).await?;
    Ok(())
}

/// The ten nearest. A blend's cosine is the same blend of its turns' cosines.
fn exact(blends: &[Blend], cosines: &[f32], case: &Case) -> Vec<usize> {
    let cosine = |row: usize| {
        blends[row]
            .iter()
            .map(|&(turn, weight)| weight * cosines[turn])
            .sum::<f32>()
    };
    let mut rows: Vec<_> = (0..blends.len())
        .filter(|row| case.admits(*row))
        .map(|row| (cosine(row), row))
        .collect();
    rows.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    rows.into_iter().take(10).map(|(_, row)| row).collect()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let [path] = &support::arguments()[..] else {
        eprintln!("usage: cargo bench --bench vector_recall -- LOCOMO.json");
        return Ok(());
    };
    let conversations = data::read(path)?.agents;
    let texts: Vec<_> = conversations
        .iter()
        .flat_map(|one| &one.memories)
        .map(|turn| turn.content.clone())
        .collect();
    let questions: Vec<_> = conversations
        .iter()
        .flat_map(|one| &one.questions)
        .map(|question| question.text.clone())
        .collect();
    let questions: Vec<_> = questions
        .iter()
        .step_by((questions.len() / QUERIES).max(1))
        .take(QUERIES)
        .cloned()
        .collect();
    let (vectors, queries) = (
        support::embed(texts.clone()).await?,
        support::embed(questions.clone()).await?,
    );
    let cosines: Vec<Vec<f32>> = queries
        .iter()
        .map(|query| vectors.iter().map(|vector| dot(query, vector)).collect())
        .collect();
    let tenants = SIZES.map(|size| blends(size, &vectors));

    let note = support::data_dir()?.join(format!(
        "vector-recall-{:08x}.json",
        crc32fast::hash(texts.concat().as_bytes())
    ));
    let mut orgs: Vec<(String, Value)> =
        std::fs::read(&note).map_or(Ok(Vec::new()), |json| serde_json::from_slice(&json))?;
    for blends in &tenants[orgs.len()..] {
        orgs.push(store(blends, &texts, &vectors).await?);
        std::fs::write(&note, serde_json::to_vec(&orgs)?)?;
    }
    wait_for_index().await?;

    println!(
        "| memories | searched | vector recall@10 | vector ms | hybrid ms |\n|{}",
        " --- |".repeat(5)
    );
    for (blends, (key, agent)) in tenants.iter().zip(&orgs) {
        for case in &CASES {
            let mut client = Client::new(key)?;
            client.actor = case.bound_to.map(str::to_owned);
            let filter = case
                .percent
                .map(|percent| json!({"metadata": [{"key": "percentile", "lte": percent - 1}]}));
            let (mut recalls, mut times) = (Vec::new(), [Vec::new(), Vec::new()]);
            for ((question, query), cosines) in questions.iter().zip(&queries).zip(&cosines) {
                let wanted = exact(blends, cosines, case);
                for (mode, times) in ["VECTOR", "HYBRID"].into_iter().zip(&mut times) {
                    let input = json!({"agentId": agent, "query": question, "embedding": query, "mode": mode, "filter": filter, "allActors": true});
                    let (found, _, took) = client.search(input).await?;
                    ensure!(
                        found.len() == wanted.len() && found.iter().all(|row| case.admits(*row)),
                        "a {mode} page is short or off the filter"
                    );
                    recalls.extend((mode == "VECTOR").then(|| recall(&wanted, &found)));
                    times.push(took);
                }
            }
            let [vector, hybrid] = times.map(median_ms);
            println!(
                "| {} | {} | {:.3} | {vector:.1} | {hybrid:.1} |",
                blends.len(),
                case.name,
                mean(recalls)
            );
        }
    }
    Ok(())
}
