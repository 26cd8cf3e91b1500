//! What clients really send, and the deepest that the limits allow.

use async_graphql_parser::types::OperationType;
use serde_json::json;

use super::super::limits;
use super::*;

const ALL_FIELDS: &str = "id actorId sessionId content category status tags metadata redactions observedAt \
    createdAt expiresAt agent { id name memoryCount }";

#[track_caller]
fn data(query: &str, variables: Json) -> Json {
    let response = run(query, variables).unwrap();
    assert_eq!(response.errors, []);
    response.data.into_json().unwrap()
}

#[test]
fn a_full_page_with_full_relationships_fits() {
    let edges = "relationships(first: 100) { kind source { id content } target { id content } }";
    let page = data(
        &format!("{{ memories(first: 100) {{ totalCount nodes {{ {ALL_FIELDS} {edges} }} }} }}"),
        json!({}),
    );
    assert_eq!(
        page["memories"]["nodes"][99]["relationships"][99]["target"]["content"],
        ""
    );
}

#[test]
fn a_full_page_still_fits_with_fragments_and_typenames() {
    let query = format!(
        "{{ memories(first: 100) {{ nodes {{ {ALL_FIELDS} relationships(first: 100) {{ ...Edge }} }} }} }}
        fragment Edge on Relationship {{ __typename kind source {{ ...End }} target {{ ...End }} }}
        fragment End on Memory {{ __typename id content }}"
    );
    let admitted = Checked::parse(&query)
        .unwrap()
        .admit(None, &Variables::default(), page_size);
    assert_eq!(admitted, Ok(OperationType::Query));
}

#[test]
fn a_dashboard_of_thirty_panels_fits() {
    let panels = repeat(10, |i| {
        format!(
            "s{i}: stats {{ memoryCount }} m{i}: memories(first: 100) {{ totalCount nodes {{ ...All }} }}
            q{i}: search(input: {{ embedding: $vector }}) {{ score memory {{ ...All relationships {{ kind }} }} }}"
        )
    });
    let query = format!(
        "query($vector: [Float!]) {{ {panels} }} fragment All on Memory {{ {ALL_FIELDS} }}"
    );
    assert_eq!(
        data(&query, json!({ "vector": vec![0.5; 1536] }))
            .as_object()
            .unwrap()
            .len(),
        30
    );
}

#[test]
fn a_batch_of_a_hundred_fits_inline_or_by_variable() {
    let inline = repeat(100, |i| {
        format!("{{ content: \"note {i}\", metadata: {{ n: {i} }}, embedding: $v{i} }}")
    });
    let definitions = repeat(100, |i| format!("$v{i}: [Float!]"));
    let vectors = (0..100)
        .map(|i| (format!("v{i}"), json!(vec![0.25; 1536])))
        .collect();
    let query = format!(
        "mutation({definitions}) {{ rememberMany(inputs: [{inline}]) {{ {ALL_FIELDS} }} }}"
    );
    assert_eq!(
        data(&query, Json::Object(vectors))["rememberMany"][99]["content"],
        "note 99"
    );

    let inputs = vec![json!({ "content": "x".repeat(8192), "embedding": vec![0.25; 1536] }); 100];
    let query = "mutation($all: [RememberInput!]!) { rememberMany(inputs: $all) { id } }";
    assert_eq!(
        data(query, json!({ "all": inputs }))["rememberMany"]
            .as_array()
            .unwrap()
            .len(),
        100
    );
}

#[test]
fn metadata_sixteen_deep_fits_inline_or_by_variable() {
    let literal = nest("{k:", "1", "}", 16);
    let query = format!(
        "mutation {{ rememberMany(inputs: [{{ content: \"\", metadata: {literal} }}]) {{ metadata }} }}"
    );
    assert_eq!(
        data(&query, json!({}))["rememberMany"][0]["metadata"],
        nested_json(16)
    );

    let query = "mutation($all: [RememberInput!]!) { rememberMany(inputs: $all) { metadata } }";
    let variables = json!({ "all": [{ "content": "", "metadata": nested_json(16) }] });
    assert_eq!(
        data(query, variables)["rememberMany"][0]["metadata"],
        nested_json(16)
    );
}

/// Every introspection field that the schema has, laid out in fragments as the tools do.
fn introspection(wrappers: usize) -> String {
    let (all, old) = (
        "(includeDeprecated: true)",
        "isDeprecated deprecationReason",
    );
    let reference = nest("kind name ofType {", "kind name", "}", wrappers);
    format!(
        "query Everything {{ __schema {{ description
            queryType {{ name kind }} mutationType {{ name kind }} subscriptionType {{ name kind }}
            types {{ ...Whole }} directives {{ name description isRepeatable locations args{all} {{ ...Input }} }} }} }}
        fragment Whole on __Type {{ kind name description specifiedByURL isOneOf
            fields{all} {{ name description {old} args{all} {{ ...Input }} type {{ ...Ref }} }}
            inputFields{all} {{ ...Input }} enumValues{all} {{ name description {old} }}
            interfaces {{ ...Ref }} possibleTypes {{ ...Ref }} }}
        fragment Input on __InputValue {{ name description defaultValue {old} type {{ ...Ref }} }}
        fragment Ref on __Type {{ {reference} }}"
    )
}

#[test]
fn the_introspection_queries_of_tools_fit() {
    for wrappers in [7, 9, 14] {
        let schema = data(&introspection(wrappers), json!({}));
        assert!(
            schema["__schema"]["types"]
                .as_array()
                .unwrap()
                .iter()
                .any(|ty| ty["name"] == "Memory")
        );
    }
}

#[test]
fn the_deepest_admitted_values_fit_the_stack() {
    let (brackets, nesting) = (
        limits::BRACKETS.max as usize - 2,
        limits::VARIABLE_DEPTH.max as usize,
    );
    let query = format!(
        "query($v: JSON) {{ echo(value: {}) }}",
        nest("{k:", "$v", "}", brackets)
    );
    assert_eq!(
        data(&query, json!({ "v": nested_json(nesting) }))["echo"],
        nested_json(brackets + nesting)
    );
}

#[test]
fn the_deepest_admitted_selections_fit_the_stack() {
    let hops = (limits::DEPTH.max as usize - 2) / 2;
    let fields = nest("relationships(first: 1) { target {", "id", "} }", hops);
    let fragments = nest(
        "... on Memory {",
        &fields,
        "}",
        (limits::FRAGMENT_DEPTH.max - limits::DEPTH.max) as usize,
    );
    let found = data(&format!("{{ memory {{ {fragments} }} }}"), json!({}));
    assert_eq!(
        found.pointer(&format!(
            "/memory{}/id",
            "/relationships/0/target".repeat(hops)
        )),
        Some(&json!(""))
    );
}

#[test]
fn brackets_in_strings_and_comments_do_not_count() {
    let noise = "[{(@".repeat(600);
    let query = format!(
        "{{ # \" {noise}\n a: echo(value: \"\\\"#{noise}\") b: echo(value: \"\"\" \\\"\"\" \" {noise}\"\"\") }}"
    );
    assert_eq!(data(&query, json!({}))["a"], format!("\"#{noise}"));
}

#[test]
fn repeated_fields_that_agree_are_merged() {
    let query = "{ memories(first: 1, last: 2) { totalCount } memories(last: 2, first: 1) { nodes { id } } }";
    assert_eq!(
        data(query, json!({})),
        json!({ "memories": { "totalCount": 100, "nodes": [{ "id": "" }] } })
    );
}

#[test]
fn a_list_of_a_known_type_may_have_a_default() {
    let query = "query($c: [Category!] = [FACTUAL]) { search(input: { categories: $c, first: 1 }) { score } }";
    assert_eq!(
        data(query, json!({})),
        json!({ "search": [{ "score": 0.0 }] })
    );
}

#[test]
fn the_operation_is_chosen_by_name() {
    fn shared<T: Send + Sync>(value: T) -> T {
        value
    }
    let checked =
        shared(Checked::parse("query A { a } mutation B { b } subscription C { c }").unwrap());
    let kind = |name| checked.admit(name, &Variables::default(), page_size);
    assert_eq!(kind(Some("A")), Ok(OperationType::Query));
    assert_eq!(kind(Some("B")), Ok(OperationType::Mutation));
    assert_eq!(kind(Some("C")), Ok(OperationType::Subscription));
    assert!(matches!(kind(Some("D")), Err(Refusal::Invalid { .. })));
    assert!(matches!(kind(None), Err(Refusal::Invalid { .. })));
}
