//! Fits the ranker's weights to public data, and writes them to `src/rank/weights.json`.
//!
//! `cargo bench --bench fit -- FILE...`. It needs no server. It also reports what the weights find
//! in agents, and in whole sets, that were held out of the fit.

mod fitting;
mod regression;
#[path = "../support/mod.rs"]
mod support;
mod trials;

use anyhow::Result;
use support::data;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let sets: Vec<_> = support::arguments()
        .iter()
        .map(|path| data::read(path))
        .collect::<Result<_>>()?;
    if sets.is_empty() {
        eprintln!("usage: cargo bench --bench fit -- FILE...");
        return Ok(());
    }
    let (texts, embedder) = (trials::texts(&sets), support::embedder().await?);
    eprintln!("embedding {} texts", texts.len());
    let with_fluency =
        |(text, vector): (&String, Vec<f32>)| (text.clone(), (vector, embedder.fluency(text)));
    let vectors = texts
        .iter()
        .zip(support::embed(texts.clone()).await?)
        .map(with_fluency)
        .collect();
    let weights = fitting::run(&sets, &trials::all(&sets, &vectors), &vectors);
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/src/rank/weights.json");
    Ok(std::fs::write(
        path,
        serde_json::to_string_pretty(&weights)? + "\n",
    )?)
}
