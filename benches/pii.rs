//! Accuracy and speed of the PII detector.
//!
//! `cargo bench --bench pii -- SPANS.jsonl [LOCOMO.json]`; docs/pii-detection.md gives the formats.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::ops::Range;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use memward::pii::{Categories, Category, Match, find, redact};
use serde::Deserialize;
use serde_json::Value;

/// The labels that are scored.
const LABELS: [(&str, Category); 6] = [
    ("CREDIT_CARD", Category::CreditCard),
    ("US_SSN", Category::Ssn),
    ("IBAN_CODE", Category::Iban),
    ("PHONE_NUMBER", Category::Phone),
    ("EMAIL_ADDRESS", Category::Email),
    ("IP_ADDRESS", Category::IpAddress),
];

/// Each is repeated to make one finder do as much work as it can.
const ADVERSARIAL: [&str; 20] = [
    "1",
    "1 ",
    "1 22 ",
    "1-",
    "1.2.3.4 ",
    "+1 (2) ",
    "call 555 1234 ",
    "電話1234567",
    "DE89 ",
    "a@",
    "a%40",
    "a.a@a.",
    "abcd:",
    "a://",
    "a://a?key=a&",
    "eyJaaaaaaaaa-",
    "sk-a-",
    "-----BEGIN PRIVATE KEY",
    "１\u{200B}",
    "[REDACTED-phone]1234567",
];

#[derive(Deserialize)]
struct Example {
    text: String,
    spans: Vec<Span>,
}

/// Offsets are in code points.
#[derive(Deserialize)]
struct Span {
    #[serde(rename = "type")]
    label: String,
    start: usize,
    end: usize,
}

#[derive(Default)]
struct Tally {
    labelled: u32,
    recalled: u32,
    reported: u32,
    correct: u32,
}

fn main() -> Result<()> {
    // Cargo adds `--bench`.
    let paths: Vec<_> = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with("--"))
        .collect();
    let (spans, locomo) = match paths.as_slice() {
        [] => {
            println!(
                "pii: give a spans file to run: cargo bench --bench pii -- SPANS.jsonl [LOCOMO.json]"
            );
            return Ok(());
        }
        [spans] => (spans, None),
        [spans, locomo] => (spans, Some(locomo)),
        _ => bail!("expected SPANS.jsonl and at most one LoCoMo file"),
    };
    let examples = serde_json::Deserializer::from_str(&read(spans)?)
        .into_iter()
        .collect::<Result<Vec<Example>, _>>()
        .with_context(|| format!("{spans} is not a spans file"))?;
    report_accuracy(&examples)?;
    let turns = locomo.map(|path| touched_turns(path)).transpose()?;

    println!("\n{:<28}{:>10}{:>12}", "find", "MB/s", "ns a text");
    report_speed(
        "labelled texts",
        &examples
            .into_iter()
            .map(|example| example.text)
            .collect::<Vec<_>>(),
    );
    if let Some(turns) = turns {
        report_speed("LoCoMo, turn by turn", &turns);
        report_speed("LoCoMo, as one text", &[turns.join("\n")]);
    }
    report_speed(
        "short tags",
        &["preference", "ui", "project-x", "dark mode"]
            .map(String::from)
            .iter()
            .cycle()
            .take(4000)
            .cloned()
            .collect::<Vec<_>>(),
    );
    report_adversarial();
    Ok(())
}

fn read(path: &str) -> Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("cannot read {path}"))
}

/// A span is recalled if one match of its category covers all of it. A match is correct if it
/// overlaps a span of its category.
fn report_accuracy(examples: &[Example]) -> Result<()> {
    let mut tallies = BTreeMap::<Category, Tally>::new();
    for (index, Example { text, spans }) in examples.iter().enumerate() {
        let offsets: Vec<_> = text
            .char_indices()
            .map(|(at, _)| at)
            .chain([text.len()])
            .collect();
        let mut labelled = Vec::new();
        for span in spans {
            let (Some(&start), Some(&end)) = (offsets.get(span.start), offsets.get(span.end))
            else {
                bail!("text {}: a span lies outside the text", index + 1);
            };
            let scored = LABELS.iter().find(|(label, _)| *label == span.label);
            labelled.extend(scored.map(|&(_, category)| Match {
                category,
                range: start..end,
            }));
        }
        let reported = find(text, "", Categories::ALL);
        let has = |among: &[Match],
                   one: &Match,
                   test: fn(&Range<usize>, &Range<usize>) -> bool,
                   fault| {
            let found = among
                .iter()
                .any(|other| other.category == one.category && test(&other.range, &one.range));
            if !found {
                println!(
                    "text {}: {fault} {} at bytes {:?}",
                    index + 1,
                    one.category,
                    one.range
                );
            }
            u32::from(found)
        };
        for span in &labelled {
            let tally = tallies.entry(span.category).or_default();
            tally.labelled += 1;
            tally.recalled += has(
                &reported,
                span,
                |a, b| a.start <= b.start && b.end <= a.end,
                "missed",
            );
        }
        for found in &reported {
            let tally = tallies.entry(found.category).or_default();
            tally.reported += 1;
            tally.correct += has(
                &labelled,
                found,
                |a, b| a.start < b.end && b.start < a.end,
                "false",
            );
        }
    }
    println!(
        "{:<16}{:>8}{:>9}{:>8}{:>11}",
        "category", "spans", "matches", "recall", "precision"
    );
    let mut all = Tally::default();
    for (category, tally) in &tallies {
        print_tally(category.name(), tally);
        all.labelled += tally.labelled;
        all.recalled += tally.recalled;
        all.reported += tally.reported;
        all.correct += tally.correct;
    }
    print_tally("all", &all);
    Ok(())
}

fn print_tally(name: &str, tally: &Tally) {
    let recall = f64::from(tally.recalled) / f64::from(tally.labelled);
    let precision = f64::from(tally.correct) / f64::from(tally.reported);
    println!(
        "{name:<16}{:>8}{:>9}{recall:>8.3}{precision:>11.3}",
        tally.labelled, tally.reported
    );
}

/// Prints the turns that redaction would change, and returns every turn's text.
fn touched_turns(path: &str) -> Result<Vec<String>> {
    let samples: Vec<Value> = serde_json::from_str(&read(path)?)
        .with_context(|| format!("{path} is not a LoCoMo file"))?;
    let mut texts = Vec::new();
    let mut touched = 0;
    for sample in &samples {
        let sessions = sample["conversation"]
            .as_object()
            .context("a sample has no conversation")?;
        for turn in sessions.values().filter_map(Value::as_array).flatten() {
            let text = turn["text"].as_str().context("a turn has no text")?;
            let (_, categories) = redact(text, "", Categories::ALL);
            if !categories.is_empty() {
                touched += 1;
                println!(
                    "touched {} {}: {categories:?}",
                    sample["sample_id"], turn["dia_id"]
                );
            }
            texts.push(text.to_owned());
        }
    }
    println!("\nLoCoMo: {touched} of {} turns touched", texts.len());
    Ok(texts)
}

/// The median of five runs, in seconds.
fn seconds(work: impl Fn()) -> f64 {
    let mut times = [(); 5].map(|()| {
        let start = Instant::now();
        work();
        start.elapsed()
    });
    times.sort();
    times[2].as_secs_f64()
}

fn report_speed(name: &str, texts: &[String]) {
    let time = seconds(|| {
        for text in texts {
            black_box(find(black_box(text), "", Categories::ALL));
        }
    });
    let bytes: usize = texts.iter().map(String::len).sum();
    println!(
        "{name:<28}{:>10.0}{:>12.0}",
        bytes as f64 / time / 1e6,
        time * 1e9 / texts.len() as f64
    );
}

/// Linear time shows as the same rate at both sizes.
fn report_adversarial() {
    println!("\n{:<28}{:>10}{:>12}", "redact, MB/s", "100 kB", "1 MB");
    for unit in ADVERSARIAL {
        let [small, large] = [100_000, 1_000_000].map(|size| {
            let text = unit.repeat(size / unit.len());
            let time = seconds(|| drop(black_box(redact(black_box(&text), "", Categories::ALL))));
            text.len() as f64 / time / 1e6
        });
        println!("{:<28}{small:>10.1}{large:>12.1}", format!("{unit:?}"));
    }
}
