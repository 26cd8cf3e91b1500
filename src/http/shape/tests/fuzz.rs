//! Whatever the guard admits must validate and execute on a worker's stack, within its bounds.

use async_graphql::Value;
use fastrand::Rng;
use serde_json::json;

use super::super::limits;
use super::*;

const STRINGS: &[&str] = &[
    r#""secret""#,
    r#""secret\\""#,
    r#""[\"secret""#,
    r##""#secret""##,
    r#""""#,
    r#""""secret " ]""""#,
    r#""""\""" secret""""#,
    "\"\"\"\n é\r\n  secret\"\"\"",
];
const SPLICES: &[&str] = &[
    "\"",
    "\"\"\"",
    "\\",
    "\\\"\"\"",
    "#",
    "\r",
    "\n",
    "[",
    "]",
    "{",
    "}",
    "(",
    ")",
    "{k:",
    "{a",
    "...",
    "... {",
    "...F0",
    "$v",
    "@skip",
    "!",
    ":",
    "=",
    "é",
    "\u{feff}",
    "\0",
    "-",
    "1e999",
    "\\ud800",
    " on ",
    "query Q",
    "__typename",
];

/// Writes documents that are mostly valid for the test schema.
struct Writer {
    rng: Rng,
    fuel: usize,
    fragments: Vec<String>,
}

impl Writer {
    fn pick(&mut self, options: &[&'static str]) -> &'static str {
        options[self.rng.usize(..options.len())]
    }

    fn value(&mut self, depth: usize) -> String {
        match self.rng.u8(..if depth == 0 { 3 } else { 6 }) {
            0 => self.pick(STRINGS).to_owned(),
            1 => self
                .pick(&["1", "-0.5e3", "null", "true", "FACTUAL"])
                .to_owned(),
            2 => "$v".to_owned(),
            3 => format!("[{} {}]", self.value(depth - 1), self.value(depth - 1)),
            4 => format!("{{k: {} # \" [\n}}", self.value(depth - 1)),
            _ => nest("[", &self.value(0), "]", self.rng.usize(..52)),
        }
    }

    fn field(&mut self, on: &str) -> String {
        let first = self.pick(&["1", "1", "1", "2", "2", "0", "-1", "$n", "null", "100"]);
        let (field, inner) = match (on, self.rng.u8(..5)) {
            ("Query", 0) => (format!("memories(first: {first})"), "Connection"),
            ("Query", 1) => (format!("search(input: {{ first: {first} }})"), "Hit"),
            ("Query", 2) => ("__type(name: \"Memory\")".to_owned(), "__Type"),
            ("Query", 3) => return format!("echo(value: {})", self.value(3)),
            ("Query" | "Hit", _) => ("memory".to_owned(), "Memory"),
            ("Connection", _) => ("nodes".to_owned(), "Memory"),
            ("Memory", 0) => return "id @include(if: true)".to_owned(),
            ("Memory", _) => (format!("relationships(first: {first})"), "Relationship"),
            ("Relationship", _) => (self.pick(&["source", "target"]).to_owned(), "Memory"),
            ("__Type", 0 | 1) => ("fields".to_owned(), "__Field"),
            ("__Type", _) => ("ofType".to_owned(), "__Type"),
            _ => ("type".to_owned(), "__Type"),
        };
        format!("{field} {}", self.set(inner))
    }

    fn set(&mut self, on: &str) -> String {
        let mut items = vec!["__typename".to_owned()];
        while self.fuel > 0 && (items.len() == 1 || self.rng.u8(..3) == 0) {
            self.fuel -= 1;
            let item = match self.rng.u8(..8) {
                0 => format!("... on {on} {}", self.set(on)),
                1 => {
                    let body = self.set(on);
                    let index = self.fragments.len();
                    self.fragments
                        .push(format!("fragment F{index} on {on} {body}"));
                    format!("...F{index} ").repeat(self.rng.usize(1..4))
                }
                2 => self.field(on),
                _ => format!("a{}: {}", self.rng.u16(..), self.field(on)),
            };
            items.push(item);
        }
        format!("{{ {} }}", items.join(" "))
    }

    fn document(&mut self) -> String {
        let kind = self.pick(&[
            "JSON",
            "JSON",
            "JSON",
            "JSON = [1]",
            "[JSON] = [1]",
            "[[Nope]] = 1",
            "[Memory] = [{}]",
        ]);
        let body = self.set("Query");
        format!(
            "query($v: {kind}, $n: Int = 3) {{ echo(value: [$v $n]) ... {body} }} {}",
            self.fragments.join("\n")
        )
    }
}

fn mutate(rng: &mut Rng, text: &mut String) {
    let start = text.floor_char_boundary(rng.usize(..=text.len()));
    let end = text.floor_char_boundary(start + rng.usize(..24));
    let splice = SPLICES[rng.usize(..SPLICES.len())];
    match rng.u8(..5) {
        0 => text.replace_range(start..end, ""),
        1 => text.insert_str(start, &splice.repeat(rng.usize(..3000))),
        2 => {
            let copies = text[start..end].repeat(rng.usize(..100));
            text.insert_str(start, &copies);
        }
        _ => text.insert_str(start, splice),
    }
}

/// Fields in a response. An echoed value is an input, which cost does not count.
fn fields(value: &Value) -> u64 {
    match value {
        Value::Object(entries) => entries
            .iter()
            .filter(|(key, _)| *key != "k")
            .map(|(_, inner)| 1 + fields(inner))
            .sum(),
        Value::List(items) => items.iter().map(fields).sum(),
        _ => 0,
    }
}

/// Runs one document for each seed. Returns how many executed cleanly, and how many were refused.
fn fuzz(seeds: std::ops::Range<u64>, mutations: usize) -> (usize, usize) {
    let (mut clean, mut refused) = (0, 0);
    for seed in seeds {
        let mut rng = Rng::with_seed(seed);
        let mut query = Writer {
            fuel: rng.usize(..30),
            rng: rng.fork(),
            fragments: Vec::new(),
        }
        .document();
        for _ in 0..rng.usize(mutations.min(1)..=mutations) {
            mutate(&mut rng, &mut query);
        }
        let variables = match rng.u8(..3) {
            0 => json!({}),
            _ => json!({ "v": nested_json(rng.usize(..35)), "n": rng.i32(-1..8) }),
        };
        match run(&query, variables) {
            Ok(response) => {
                assert!(fields(&response.data) <= limits::COST.max, "seed {seed}");
                for error in &response.errors {
                    let missed = [
                        "conflict because",
                        "recursion depth",
                        "Cannot spread",
                        "never used",
                    ];
                    assert!(
                        !missed.iter().any(|text| error.message.contains(text)),
                        "seed {seed}: {error}"
                    );
                }
                clean += usize::from(response.is_ok());
            }
            Err(refusal) => {
                // A mutation can turn a string's text into a name, and names are quoted.
                let text = refusal.to_string();
                assert!(
                    text.len() < 300 && !(text.starts_with("syntax") && text.contains("secret")),
                    "seed {seed}: {text}"
                );
                refused += 1;
            }
        }
    }
    (clean, refused)
}

#[test]
fn generated_documents_are_refused_or_run_within_bounds() {
    let (clean, refused) = fuzz(0..300, 0);
    assert!(
        clean > 50 && refused > 50,
        "{clean} clean, {refused} refused"
    );
}

#[test]
fn mutated_documents_are_refused_or_run_within_bounds() {
    let (clean, refused) = fuzz(1000..3000, 3);
    assert!(
        clean > 20 && refused > 500,
        "{clean} clean, {refused} refused"
    );
}

#[test]
fn no_mix_of_quotes_and_comments_lets_deep_brackets_reach_the_parser() {
    let pieces = ["\"", "\"", "\"\"\"", "\\", "#", "\r", "\n", " "];
    let deep = nest("[", "", "]", 60);
    let mut rng = Rng::with_seed(11);
    let mut admitted = 0;
    for _ in 0..5000 {
        let mut noise = || {
            (0..rng.usize(..6))
                .map(|_| pieces[rng.usize(..pieces.len())])
                .collect::<String>()
        };
        let query = format!("{{ echo(value: [{}{deep}{}]) }}", noise(), noise());
        if let Ok(checked) = Checked::parse(&query) {
            // Had the parser seen the brackets as such, the argument would hold a list in a list.
            let tree = format!("{:?}", checked.document());
            assert_eq!(tree.matches("List(").count(), 1, "{query:?}");
            admitted += 1;
        }
    }
    assert!(admitted > 50, "{admitted}");
}
