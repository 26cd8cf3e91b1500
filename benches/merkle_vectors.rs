//! Holds the proof verifier against a file of RFC 6962 proofs, right and wrong.
//!
//!     cargo bench --bench merkle_vectors -- merkle-proofs.jsonl

use anyhow::{Context, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use memward::audit::merkle::{verify_consistency, verify_inclusion};
use serde_json::Value;

fn accepts(case: &Value) -> anyhow::Result<bool> {
    let decode = |value: &Value| BASE64_STANDARD.decode(value.as_str().unwrap_or_default());
    let hash = |field: &str| decode(&case[field]);
    let number = |field: &str| case[field].as_u64().with_context(|| format!("no {field}"));
    let proof: Vec<_> = case["proof"]
        .as_array()
        .into_iter()
        .flatten()
        .map(decode)
        .collect::<Result<_, _>>()?;
    Ok(if case["kind"] == "inclusion" {
        verify_inclusion(
            number("leafIdx")?,
            number("treeSize")?,
            &hash("leafHash")?,
            &proof,
            &hash("root")?,
        )
    } else {
        verify_consistency(
            number("size1")?,
            number("size2")?,
            &hash("root1")?,
            &hash("root2")?,
            &proof,
        )
    })
}

fn main() -> anyhow::Result<()> {
    let path = std::env::args()
        .skip(1)
        .find(|arg| !arg.starts_with("--"))
        .context("give the path of a file of proofs")?;
    let (mut agreed, mut all) = (0, 0);
    for line in std::fs::read_to_string(path)?.lines() {
        let case: Value = serde_json::from_str(line)?;
        all += 1;
        if case["wantErr"] == !accepts(&case)? {
            agreed += 1;
        } else {
            println!("disagrees on line {all}: {}", case["desc"]);
        }
    }
    println!("agrees with {agreed} of {all} proofs");
    ensure!(agreed == all && all > 0, "the verifier is wrong");
    Ok(())
}
