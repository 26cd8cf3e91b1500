//! Well-formed requests that ask for too much work.

use serde_json::json;

use super::super::limits;
use super::refused::{assert_past, exceeds};
use super::*;

#[test]
fn root_fields_are_counted_through_fragments() {
    let query = |count| {
        format!(
            "{{ ...F ...F }} fragment F on Query {{ {} }}",
            repeat(count, |i| format!("a{i}: echo"))
        )
    };
    assert!(run(&query(50), json!({})).unwrap().is_ok());
    exceeds(&limits::ROOT_FIELDS, &query(51));
    exceeds(
        &limits::SUBSCRIPTION_FIELDS,
        "subscription { a: events b: events }",
    );
}

#[test]
fn edges_of_edges_of_edges_are_refused() {
    exceeds(
        &limits::COST,
        &format!(
            "{{ memory {{ {} }} }}",
            nest("relationships(first: 100) { target {", "id", "} }", 3)
        ),
    );
    exceeds(
        &limits::COST,
        &format!(
            "{{ memory {{ {} }} }}",
            nest("relationships { target {", "id", "} }", 9)
        ),
    );
}

#[test]
fn a_page_size_counts_however_it_is_given() {
    // 8,301 for each memory: 10 fit, and the 20 of a default page do not.
    let heavy = format!(
        "relationships(first: 100) {{ target {{ {} }} }}",
        "id ".repeat(82)
    );
    let outcome = |definitions: &str, field: &str, variables| {
        let query = format!("query{definitions} {{ {field} {{ nodes {{ {heavy} }} }} }}");
        Checked::parse(&query)
            .unwrap()
            .admit(None, &Variables::from_json(variables), page_size)
    };
    for (n, fits) in [
        (10, true),
        (100, false),
        (0, true),
        (-5, true),
        (i64::MAX, false),
    ] {
        for outcome in [
            outcome("", &format!("memories(first: {n})"), json!({})),
            outcome("", &format!("memories(first: 1, last: {n})"), json!({})),
            outcome("($n: Int = 1)", "memories(first: $n)", json!({ "n": n })),
            outcome(
                &format!("($n: Int = {n})"),
                "memories(first: $n)",
                json!({}),
            ),
            outcome("", &format!("search(input: {{ first: {n} }})"), json!({})),
            outcome(
                "($n: Int)",
                "search(input: { first: $n })",
                json!({ "n": n }),
            ),
            outcome(
                "($i: SearchInput!)",
                "search(input: $i)",
                json!({ "i": { "first": n } }),
            ),
            outcome(
                &format!("($i: SearchInput = {{ first: {n} }})"),
                "search(input: $i)",
                json!({}),
            ),
        ] {
            assert_eq!(outcome.is_ok(), fits, "{n}: {outcome:?}");
        }
    }
    assert!(outcome("($n: Int = 1)", "memories(first: $n)", json!({ "n": null })).is_err());
}

#[test]
fn recursive_introspection_is_refused() {
    let cycle = |turns| nest("fields { type { ofType {", "name", "} } }", turns);
    exceeds(
        &limits::COST,
        &format!("{{ __schema {{ types {{ {} }} }} }}", cycle(3)),
    );
    exceeds(
        &limits::COST,
        &format!("{{ __type(name: \"Memory\") {{ {} }} }}", cycle(4)),
    );
    let types = nest("possibleTypes(first: 1) { interfaces {", "name", "} }", 3);
    exceeds(
        &limits::COST,
        &format!("{{ __schema {{ queryType {{ {types} }} }} }}"),
    );
}

#[test]
fn a_big_value_cannot_be_copied_many_times() {
    let big = || json!({ "v": "x".repeat(1 << 20) });
    let uses = "$v ".repeat(100);
    assert_past(
        &limits::INPUT_BYTES,
        run(
            &format!("query($v: JSON) {{ echo(value: [{uses}]) }}"),
            big(),
        ),
    );
    assert_past(
        &limits::INPUT_BYTES,
        run(&format!("{{ __typename @skip(if: [{uses}]) }}"), big()),
    );
    let unselected = format!("query A {{ echo }} query B {{ echo(value: [{uses}]) }}");
    assert_past(
        &limits::INPUT_BYTES,
        run_named(&unselected, Some("A"), big()),
    );
    // An absent variable makes the validator pass over the argument, so it reaches every item.
    let per_item = "query($v: Int, $absent: Int) { memories { nodes { relationships(first: [$v, $absent]) { kind } } } }";
    assert_past(&limits::INPUT_BYTES, run(per_item, big()));

    let text = "x".repeat(100_000);
    exceeds(
        &limits::INPUT_BYTES,
        &format!("query($v: JSON = \"{text}\") {{ echo(value: [{uses} {uses}]) }}"),
    );
    exceeds(
        &limits::INPUT_BYTES,
        &format!(
            "{{ {} }} fragment F on Query {{ echo(value: \"{text}\") }}",
            "...F ".repeat(200)
        ),
    );
}
