//! Each way to abuse the parser or the validator, and the limit that stops it.

use async_graphql::Pos;
use serde_json::json;

use super::super::MAX_DOCUMENT_BYTES;
use super::super::limits::{self, Limit};
use super::*;

#[track_caller]
pub(super) fn assert_past(limit: &Limit, outcome: Result<Response, Refusal>) {
    match outcome.map(|response| response.errors.len()) {
        Err(Refusal::Limit(text)) => assert!(
            text.ends_with(&format!("on {}, which is {}", limit.name, limit.max)),
            "{text}"
        ),
        other => panic!("expected the limit on {}, got {other:?}", limit.name),
    }
}

#[track_caller]
pub(super) fn exceeds(limit: &Limit, query: &str) {
    assert_past(limit, run(query, json!({})));
}

#[track_caller]
fn invalid(query: &str) -> (String, Vec<Pos>) {
    match run(query, json!({})).map(|response| response.errors.len()) {
        Err(Refusal::Invalid { message, locations }) => (message, locations),
        other => panic!("expected an invalid document, got {other:?}"),
    }
}

#[test]
fn a_document_may_be_as_long_as_the_limit_and_no_longer() {
    let longest = format!("{{ echo }}{}", " ".repeat(MAX_DOCUMENT_BYTES - 8));
    assert!(run(&longest, json!({})).unwrap().is_ok());
    exceeds(&limits::DOCUMENT_BYTES, &format!("{longest} "));
}

#[test]
fn deep_brackets_of_any_kind_are_refused() {
    exceeds(
        &limits::BRACKETS,
        &format!("{{ echo(value: {}) }}", nest("[", "1", "]", 2000)),
    );
    exceeds(
        &limits::BRACKETS,
        &format!("{{ echo(value: {}) }}", nest("{k:", "1", "}", 2000)),
    );
    exceeds(
        &limits::BRACKETS,
        &format!("query($v: {}) {{ echo }}", nest("[", "Int", "]", 2000)),
    );
    exceeds(&limits::BRACKETS, &nest("{a", "", "}", 2000));
    exceeds(
        &limits::BRACKETS,
        &format!("{}{}", "]".repeat(2000), "[".repeat(2000)),
    );
}

#[test]
fn strings_and_comments_cannot_hide_brackets() {
    let deep = "[".repeat(2000);
    for decoy in [
        r#""\\""#,
        r##""#""##,
        r#""""\\""" """"#,
        r#"""" " """"#,
        "#\"\r",
        "#\"\"\"\n",
        r#""" "#,
        r#""""""""#,
    ] {
        exceeds(&limits::BRACKETS, &format!("{{ echo(value: [{decoy}{deep}"));
    }
    let (message, at) = invalid(&format!("{{\n echo(value: [\"\"\" \" {deep}"));
    assert_eq!(
        (message.as_str(), at),
        (
            "syntax error: a block string is never closed",
            vec![Pos {
                line: 2,
                column: 15
            }]
        )
    );
}

#[test]
fn deep_variables_are_refused() {
    assert_past(
        &limits::VARIABLE_DEPTH,
        run(
            "query($v: JSON) { echo(value: $v) }",
            json!({ "v": nested_json(33) }),
        ),
    );
    exceeds(
        &limits::VARIABLE_DEPTH,
        &format!(
            "query($v: JSON = {}) {{ echo(value: $v) }}",
            nest("[", "", "]", 33)
        ),
    );
}

#[test]
fn deep_selections_are_refused() {
    exceeds(&limits::DEPTH, &nest("{a", "", "}", 21));
    let chain = repeat(150, |i| {
        format!("fragment F{i} on Query {{ ...F{} }}", i + 1)
    });
    exceeds(
        &limits::FRAGMENT_DEPTH,
        &format!("{{ ...F0 }} {chain} fragment F150 on Query {{ echo }}"),
    );
}

#[test]
fn thousands_of_any_element_are_refused() {
    exceeds(
        &limits::ALIASES,
        &format!("{{ {} }}", repeat(5000, |i| format!("a{i}: __typename"))),
    );
    exceeds(
        &limits::DIRECTIVES,
        &format!("{{ echo {} }}", "@skip(if: false)".repeat(5000)),
    );
    exceeds(
        &limits::EXPANDED_SIZE,
        &format!("{{ memory {{ {} }} }}", "id ".repeat(5000)),
    );
    exceeds(
        &limits::EXPANDED_SIZE,
        &format!("{{ echo({}) }}", "a:1 ".repeat(5000)),
    );
    exceeds(
        &limits::OPERATIONS,
        &repeat(2000, |i| format!("query Q{i} {{ echo }}")),
    );
    exceeds(
        &limits::VARIABLES,
        &format!(
            "query({}) {{ echo }}",
            repeat(2000, |i| format!("$v{i}: Int"))
        ),
    );
    let chain = repeat(3000, |i| format!("fragment F{i} on Query{{...F{}}}", i + 1));
    exceeds(&limits::FRAGMENTS, &format!("{{ echo }} {chain}"));
}

#[test]
fn doubling_fragments_are_refused_wherever_they_are() {
    let doubling = repeat(28, |i| {
        format!("fragment F{i} on Memory {{ ...F{0} ...F{0} }}", i + 1)
    });
    let fragments = format!("{doubling} fragment F28 on Memory {{ id }}");
    exceeds(
        &limits::EXPANDED_SIZE,
        &format!("{{ memory {{ ...F0 }} }} {fragments}"),
    );
    exceeds(
        &limits::EXPANDED_SIZE,
        &format!("{{ __typename @skip(if: true) {{ ...F0 }} }} {fragments}"),
    );
    let unselected = format!("query A {{ echo }} query B {{ memory {{ ...F0 }} }} {fragments}");
    assert_past(
        &limits::EXPANDED_SIZE,
        run_named(&unselected, Some("A"), json!({})),
    );
    assert_eq!(
        invalid(&format!("{{ echo }} {fragments}")).0,
        "fragment F0 is never used"
    );
}

#[test]
fn cyclic_and_unknown_fragments_are_invalid() {
    let cycle = "{ ...A } fragment A on Query { ...B } fragment B on Query { memory { ...A } }";
    assert_eq!(invalid(cycle).0, "fragment A spreads itself in a cycle");
    assert_eq!(
        invalid("{ ...A }"),
        (
            "unknown fragment A".to_owned(),
            vec![Pos { line: 1, column: 3 }]
        )
    );
}

#[test]
fn long_names_never_reach_the_suggestions() {
    exceeds(
        &limits::NAME_BYTES,
        &format!("{{ {} }}", "a".repeat(100_000)),
    );
    exceeds(
        &limits::LOOKUP_BYTES,
        &format!(
            "{{ memory {{ {} }} }}",
            repeat(900, |i| format!("a{i:0120}"))
        ),
    );
}

#[test]
fn conflicting_fields_yield_one_error() {
    let fields = format!(
        "id({}) {}",
        repeat(1000, |i| format!("a{i}:1")),
        "id ".repeat(1000)
    );
    let (message, at) = invalid(&format!(
        "{{ memory {{ {} }} }}",
        nest("... {", &fields, "}", 25)
    ));
    assert!(
        message.starts_with("two selections named id differ"),
        "{message}"
    );
    assert_eq!(at.len(), 2);
    exceeds(
        &limits::MERGE_STEPS,
        &format!(
            "{{ memory {{ {} }} }}",
            nest("... {", &"id ".repeat(1000), "}", 25)
        ),
    );
}

#[test]
fn a_default_for_a_list_of_an_unknown_type_is_invalid() {
    assert_eq!(
        invalid("query($v: [[Nope!]] = [[1]]) { echo(value: $v) }").0,
        "unknown type Nope"
    );
    assert!(Checked::parse("query($v: [Nope] = 1) { echo(value: $v) }").is_err());
    assert!(Checked::parse("query($v: [Int] = [1]) { echo(value: $v) }").is_ok());
}

#[test]
fn a_syntax_error_gives_its_place_and_quotes_nothing() {
    let (message, at) = invalid("{\n echo(value: \"secret = expected\" ! ) }");
    assert_eq!(
        (message.as_str(), at),
        (
            "syntax error: expected name",
            vec![Pos {
                line: 2,
                column: 34
            }]
        )
    );
    let long = "secret ".repeat(18_000);
    for query in [
        &format!("{{ echo(value: \"{long}\\q\") }}"),
        "{ echo(value: \"secret\r",
        "\"secret\"",
        "{ a(b: [\"secret\" 1e999]) }",
        "",
    ] {
        let (message, at) = invalid(query);
        assert!(
            message.starts_with("syntax error: ") && !message.contains("secret"),
            "{message}"
        );
        assert_eq!(at.len(), 1);
    }
}
