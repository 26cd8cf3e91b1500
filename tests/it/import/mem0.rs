//! The output of mem0's `get_all`.

use super::{Terminal, jsonl, stored};
use crate::support::column;
use crate::support::{Value, json};

const FRIEND: &[&str] = &["--agent", "friend"];
const HASH: &str = "5f4dcc3b5aa765d61d8327deb882cf99";

fn rows() -> Vec<Value> {
    vec![
        json!({
            "id": "row-a", "memory": "Ana likes tea", "hash": HASH, "metadata": {"topic": "drinks"},
            "created_at": "2024-07-20T01:30:00.250000-07:00", "updated_at": "2024-08-01T00:00:00+00:00",
            "user_id": "ana", "agent_id": "butler", "run_id": "chat 1", "expiration_date": "2999-01-31", "role": "user",
        }),
        json!({"id": "row-b", "memory": "The shop shuts at six", "hash": null, "metadata": null, "created_at": null, "updated_at": null, "agent_id": "butler"}),
        json!({"id": "row-c", "memory": "Bo likes coffee", "hash": null, "metadata": null, "created_at": null, "updated_at": null, "user_id": 42, "agent_id": "cook"}),
    ]
}

#[tokio::test]
async fn rows_stay_private_to_their_user_and_ownerless_ones_need_a_flag() {
    let (app, terminal) = Terminal::start().await;
    let document = json!({"results": rows()}).to_string();
    let ran = terminal.import(FRIEND, &document).await;
    ran.fails("--share-unowned")
        .counts("2 stored (2 private, 0 shared")
        .counts("no user: 1");
    let agent = terminal.agent("friend").await;
    assert_eq!(
        terminal
            .caller
            .acting_for("42")
            .list(&agent, json!({}))
            .await,
        ["Bo likes coffee"]
    );

    let fields = "{ memories(filter: {actorId: \"ana\"}) { nodes { sessionId observedAt expiresAt metadata } } }";
    assert_eq!(
        terminal.caller.ask(fields, json!({})).await["memories"]["nodes"],
        json!([{
            "sessionId": "chat 1", "observedAt": "2024-07-20T08:30:00.250Z", "expiresAt": "2999-01-31T23:59:59.999999Z",
            "metadata": {"topic": "drinks", "mem0_id": "row-a", "mem0_agent_id": "butler", "mem0_role": "user", "mem0_updated_at": "2024-08-01T00:00:00Z"},
        }])
    );
    assert!(app.tables_holding(HASH).await.is_empty());
    let ran = terminal
        .import(&["--agent", "friend", "--share-unowned"], &document)
        .await;
    ran.says("1 stored (0 private, 1 shared, 0 redacted), 2 repeated");
}

#[tokio::test]
async fn every_layout_reads_the_same_and_rows_may_name_their_agents() {
    let (app, terminal) = Terminal::start().await;
    terminal.caller.create_agent("cook").await;
    let (document, share) = (json!({"results": rows()}), "--share-unowned");
    terminal
        .import(&[share, "--dry-run"], document.to_string())
        .await
        .counts("3 stored");
    terminal
        .import(&[share], document.to_string())
        .await
        .counts("3 stored");
    assert_eq!(
        terminal
            .caller
            .list(&terminal.agent("cook").await, json!({}))
            .await,
        ["Bo likes coffee"]
    );
    let layouts = [
        format!("\u{feff}{document:#}\n").replace('\n', "\r\n"),
        format!("{:#}", json!(rows())),
        json!({"relations": [], "results": rows()}).to_string(),
        jsonl(rows().into_iter().map(|row| json!({"results": [row]}))),
        jsonl(rows()),
    ];
    for layout in layouts {
        terminal
            .import(&[share], layout)
            .await
            .says("0 stored (0 private, 0 shared, 0 redacted), 3 repeated");
    }
    assert_eq!(stored(&app).await.len(), 3);
}

#[tokio::test]
async fn a_broken_document_is_reported_with_what_was_stored() {
    let (_app, terminal) = Terminal::start().await;
    let whole = json!({"results": rows()}).to_string();
    let cut = &whole[..whole.find("row-b").unwrap()];
    terminal
        .import(FRIEND, cut)
        .await
        .fails("not valid JSON")
        .fails("through row 1")
        .counts("1 stored");
    let cases = [
        (
            json!({"results": [rows()[0], {"id": "x", "user_id": "ana"}]}),
            "row 2: memory: is missing",
        ),
        (
            json!({"results": [rows()[0], {"memory": "a", "user_id": ""}]}),
            "row 2: actorId: must not be blank",
        ),
        (
            json!({"results": [{"memory": "a".repeat(2 << 20)}]}),
            "a row is longer than",
        ),
        (json!({"results": "quokka"}), "expected a list of rows"),
        (json!({"count": 0}), "expected a list of rows"),
    ];
    for (document, cause) in cases {
        assert!(
            !terminal
                .import(FRIEND, document.to_string())
                .await
                .fails(cause)
                .err
                .contains("quokka")
        );
    }
}

async fn all(terminal: &Terminal) -> Value {
    let fields = "{ memories(filter: {statuses: [ACTIVE, SUPERSEDED]}) { nodes { content actorId sessionId status observedAt expiresAt } } }";
    terminal.caller.ask(fields, json!({})).await["memories"]["nodes"].clone()
}

#[tokio::test]
async fn nodes_and_the_hosted_services_rows_keep_their_user_session_time_and_status() {
    let (_app, terminal) = Terminal::start().await;
    let document = json!({"results": [
   {"id": "m1", "memory": "Likes rowing", "userId": "u2", "runId": "r1", "replacedBy": "", "createdAt": "2016-02-03T10:00:00.000Z", "expirationDate": "2999-01-31"},
   {"id": "m2", "memory": "Lives in Lisbon", "user_id": "u2", "run_id": "", "session_id": "r2", "created_at": "2017-01-01", "replaced_by": "m9", "metadata": {"expiration_date": "2999-01-31"}},
 ]}).to_string();
    terminal
        .import(FRIEND, &document)
        .await
        .says("2 stored (2 private, 0 shared, 0 redacted), 0 repeated");
    terminal
        .import(FRIEND, &document)
        .await
        .says("0 stored (0 private, 0 shared, 0 redacted), 2 repeated");
    let end = "2999-01-31T23:59:59.999999Z";
    assert_eq!(
        all(&terminal).await,
        json!([
          {"content": "Lives in Lisbon", "actorId": "u2", "sessionId": "r2", "status": "SUPERSEDED", "observedAt": "2017-01-01T00:00:00Z", "expiresAt": end},
          {"content": "Likes rowing", "actorId": "u2", "sessionId": "r1", "status": "ACTIVE", "observedAt": "2016-02-03T10:00:00Z", "expiresAt": end},
        ])
    );
}

#[tokio::test]
async fn the_same_id_again_updates_its_memory_and_an_older_file_does_not_undo_that() {
    let (app, terminal) = Terminal::start().await;
    let row = |user: &str, text: &str| json!({"id": "m1", "memory": text, "user_id": user});
    let (old, new) = (
        jsonl([row("ana", "Likes tea, mail a@example.com")]),
        jsonl([row("ana", "Likes coffee"), row("bob", "His own")]),
    );
    terminal.import(FRIEND, &old).await.counts("1 stored");
    terminal.import(FRIEND, &old).await.counts("1 repeated");
    terminal
        .import(&["--agent", "friend", "--dry-run"], &new)
        .await
        .counts("1 stored")
        .counts("updated: 1");
    terminal
        .import(FRIEND, &new)
        .await
        .counts("1 stored")
        .counts("updated: 1");
    terminal
        .import(FRIEND, &old)
        .await
        .counts("left as they are here");
    assert_eq!(stored(&app).await, ["Likes coffee", "His own"]);

    let version = |text: &str, day: &str| json!({"id": "m2", "memory": text, "user_id": "ana", "updated_at": day});
    let in_one_file = jsonl([
        version("one", "2024-01-01"),
        version("three", "2024-01-03"),
        version("two", "2024-01-02"),
    ]);
    terminal
        .import(FRIEND, in_one_file)
        .await
        .counts("1 stored")
        .counts("updated: 1");
    assert_eq!(stored(&app).await[2..], ["three"]);
    let mut expired = version("three", "2024-01-04");
    expired["expiration_date"] = "2024-02-01".into();
    terminal
        .import(FRIEND, jsonl([expired]))
        .await
        .counts("updated: 1");
    assert_eq!(
        column(&all(&terminal).await, "/content"),
        ["His own", "Likes coffee"]
    );

    terminal
        .caller
        .ask(
            r#"mutation { eraseActor(actorId: "ana") { id } }"#,
            json!({}),
        )
        .await;
    terminal
        .import(FRIEND, &new)
        .await
        .counts("0 stored")
        .counts("1 repeated")
        .counts("since been erased: 1");
}

#[tokio::test]
async fn a_file_that_lacks_pages_or_has_no_known_format_says_so() {
    let (_app, terminal) = Terminal::start().await;
    let page = |n: usize| json!({"count": 3, "next": (n < 3).then_some("…"), "previous": (n > 1).then_some("…"), "results": [{"id": n, "memory": format!("row {n}"), "user_id": "ana"}]});
    terminal
        .import(FRIEND, jsonl([page(1)]))
        .await
        .fails("partial: mem0 has 2 more rows")
        .counts("1 stored");
    terminal
        .import(FRIEND, json!([1, 2, 3].map(page)).to_string())
        .await
        .says("2 stored (2 private, 0 shared, 0 redacted), 1 repeated");
    terminal
        .import(FRIEND, jsonl([1, 3].map(page)))
        .await
        .fails("partial");
    terminal
        .import(FRIEND, jsonl([1, 1, 2, 3].map(page)))
        .await
        .fails("partial");
    terminal
        .import(FRIEND, jsonl([1, 2, 3].map(page)))
        .await
        .says("0 stored (0 private, 0 shared, 0 redacted), 3 repeated");
    for unknown in [
        "text,user\ntea,ana\n",
        r#"{"text": "tea"}"#,
        r#"[{"fact": "tea"}]"#,
        "{\n \"facts\": []\n}",
    ] {
        terminal
            .import(FRIEND, unknown)
            .await
            .fails("JSON Lines of RememberInput")
            .fails("mem0's get_all");
    }
    terminal
        .import(FRIEND, r#"{"content": "a", "actorId": 42, "sessionId": 7}"#)
        .await
        .counts("1 private");
    let newest = &all(&terminal).await[0];
    assert_eq!(
        (&newest["actorId"], &newest["sessionId"]),
        (&json!("42"), &json!("7"))
    );
}
