//! JSON Lines of `RememberInput`.

use super::{Ran, Terminal, jsonl, notes, stored};
use crate::support::{json, memward, vector};

const FRIEND: &[&str] = &["--agent", "friend"];
const DRY: &[&str] = &["--agent", "friend", "--dry-run"];

#[tokio::test]
async fn a_file_is_stored_in_order_counted_and_never_doubled() {
    let (app, terminal) = Terminal::start().await;
    let input = notes(1..=205)
        + &jsonl([
            json!({"content": "Ana keeps bees", "actorId": "ana", "category": "preference", "metadata": {"n": u64::MAX}}),
            json!({"content": "write to ana@example.com"}),
            json!({"content": "note 3"}),
        ]);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let import = async |args: &[&str]| {
        terminal
            .run(
                &[
                    &["import", file.path().to_str().unwrap(), "--share-unowned"],
                    args,
                ]
                .concat(),
                b"",
            )
            .await
    };

    let account = "207 stored (1 private, 206 shared, 1 redacted), 1 repeated";
    import(DRY)
        .await
        .says(&format!("Dry run, nothing written: {account}"));
    assert_eq!(app.value("SELECT count(*) FROM agents").await, 0);
    import(FRIEND).await.says(account);
    import(FRIEND)
        .await
        .says("0 stored (0 private, 0 shared, 0 redacted), 208 repeated");

    let mut expected: Vec<String> = (1..=205).map(|n| format!("note {n}")).collect();
    expected.extend(["Ana keeps bees".into(), "write to [REDACTED-email]".into()]);
    assert_eq!(stored(&app).await, expected);
    let bees = "SELECT jsonb_build_array(category, metadata) FROM memories WHERE actor_id = 'ana'";
    assert_eq!(
        app.value(bees).await,
        json!(["preference", {"n": u64::MAX}])
    );
    assert_eq!(
        terminal
            .caller
            .search(&terminal.agent("friend").await, "beekeeping")
            .await[0],
        "Ana keeps bees"
    );
}

#[tokio::test]
async fn a_dry_run_gives_the_counts_of_the_real_run_whatever_fields_the_lines_give() {
    let (_app, terminal) = Terminal::start().await;
    let mut random = fastrand::Rng::with_seed(7);
    let input = jsonl((0..450).map(|_| {
        let mut line = json!({"content": format!("note {}", random.u8(..6))});
        let choices = [
            ("actorId", json!(["ana", "bo"])),
            ("tags", json!([[], ["a"]])),
            ("metadata", json!([{}, {"a": 1, "b": 2}, {"b": 2, "a": 1}])),
            ("category", json!(["FACTUAL", "EPISODIC"])),
            ("observedAt", json!(["2024-01-01", "2024-01-02"])),
            ("embedding", json!([vector(1), vector(2)])),
        ];
        for (field, values) in choices {
            if random.bool() {
                line[field] = random.choice(values.as_array().unwrap()).unwrap().clone();
            }
        }
        line
    }));
    let rehearsed = terminal
        .import(&[DRY, &["--share-unowned"]].concat(), &input)
        .await;
    let real = terminal
        .import(&[FRIEND, &["--share-unowned"]].concat(), &input)
        .await;
    assert!(
        real.succeeded && !real.out.contains(" 0 repeated"),
        "{real:?}"
    );
    rehearsed.says(&format!(
        "Dry run, nothing written: {}",
        real.out.trim_end()
    ));
}

#[tokio::test]
async fn a_bad_line_is_named_and_exactly_the_lines_before_it_are_stored() {
    let (app, terminal) = Terminal::start().await;
    let input = format!(
        "{}\n{{\"content\": \" \"}}\n{}not JSON\n",
        notes(1..=130),
        notes(131..=140)
    );
    let ran = terminal.import(FRIEND, input).await;
    ran.fails("line 132: content: must not be blank")
        .fails("through line 130")
        .counts("130 stored");
    assert_eq!(stored(&app).await.len(), 130);
    terminal
        .import(FRIEND, notes(1..=140))
        .await
        .says("10 stored (0 private, 10 shared, 0 redacted), 130 repeated");
}

#[tokio::test]
async fn each_kind_of_bad_line_gets_its_cause_and_none_is_quoted() {
    let (app, terminal) = Terminal::start().await;
    let long = format!("{{\"content\": \"{}\"}}", "quokka ".repeat(160_000));
    let deep = format!(
        "{{\"content\": \"quokka\", \"metadata\": {}1{}}}",
        "{\"a\":".repeat(300),
        "}".repeat(300)
    );
    let cases: [(&[u8], &str); 16] = [
        (br#"{"content": "quokka""#, "not valid JSON"),
        (br#""quokka""#, "must be a JSON object"),
        (br#"{"text": "quokka"}"#, "unknown field \"text\""),
        (br#"{"tags": []}"#, "content: is missing"),
        (
            br#"{"content": "a", "content": "quokka"}"#,
            "content: given twice",
        ),
        (
            br#"{"content": "a", "tags": "quokka"}"#,
            "tags: must be a list of strings",
        ),
        (
            br#"{"content": "a", "category": "quokka"}"#,
            "category: must be FACTUAL",
        ),
        (
            br#"{"content": "quokka", "actorId": null}"#,
            "actorId: must not be null",
        ),
        (
            br#"{"content": "quokka", "observedAt": "01/02/2024"}"#,
            "observedAt: must be an ISO 8601",
        ),
        (
            br#"{"content": "quokka\u0000"}"#,
            "content: must not contain a NUL",
        ),
        (
            br#"{"content": "quokka", "metadata": {"n": 123456789012345678901234}}"#,
            "metadata: a number has too many digits",
        ),
        (br#"{"content": "quokka", "embedding": [1]}"#, "embedding:"),
        (
            br#"{"content": "quokka", "agentId": "0198c5f2-0000-7000-8000-000000000000"}"#,
            "its agentId is not the agent",
        ),
        (b"{\"content\": \"quokka caf\xe9\"}", "not valid UTF-8"),
        (long.as_bytes(), "longer than"),
        (deep.as_bytes(), ""),
    ];
    for (line, cause) in cases {
        let ran = terminal
            .import(
                FRIEND,
                [
                    notes(1..=2).as_bytes(),
                    line,
                    b"\n",
                    notes(3..=3).as_bytes(),
                ]
                .concat(),
            )
            .await;
        ran.fails(&format!("line 3: {cause}"))
            .fails("through line 2");
        assert!(!ran.err.contains("quokka"), "{ran:?}");
    }
    assert_eq!(stored(&app).await, ["note 1", "note 2"]);
}

#[tokio::test]
async fn files_from_other_systems_read_the_same_as_a_clean_one() {
    let (_app, terminal) = Terminal::start().await;
    let clean = "{\"content\": \"café 札幌\", \"observedAt\": \"2024-03-01T09:30:00Z\"}\n{\"content\": \"two\"}\n";
    terminal.import(FRIEND, clean).await.counts("2 stored");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{clean}")
            .encode_utf16()
            .flat_map(bytes)
            .collect()
    };
    let variants: [Vec<u8>; 6] = [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
        format!("\n \n{}", clean.replace('\n', "\n\t\n")).into(),
        clean.trim_end().into(),
        clean.replace("T09:30:00Z", " 10:30+01").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ];
    for variant in variants {
        terminal
            .import(FRIEND, variant)
            .await
            .says("0 stored (0 private, 0 shared, 0 redacted), 2 repeated");
    }
}

#[tokio::test]
async fn lines_may_name_their_agent_by_id_with_a_key_that_can_only_write() {
    let (app, terminal) = Terminal::start().await;
    let agent = terminal.caller.create_agent("friend").await;
    let writer = terminal.with(
        app.key(&terminal.caller, &["memory:write"], None, Some("ana"))
            .await,
    );
    let input = jsonl([
        json!({"content": "one", "agentId": agent}),
        json!({"content": "two"}),
    ]);
    writer
        .import(&[], input)
        .await
        .fails("line 2: names no agent")
        .counts("1 stored (1 private");
    writer
        .import(FRIEND, notes(1..=1))
        .await
        .fails("memory:read")
        .fails("Nothing was stored");
}

#[tokio::test]
async fn the_dev_stack_is_used_only_when_no_url_is_given() {
    let (app, terminal) = Terminal::start().await;
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("notes.jsonl");
    std::fs::write(&file, notes(1..=1)).unwrap();
    let import = async |args: &[&str]| {
        let mut command = memward(&[&["import", file.to_str().unwrap()], FRIEND, args].concat());
        Ran::from(
            command
                .env("MEMWARD_DATA_DIR", folder.path())
                .output()
                .await
                .unwrap(),
        )
    };
    let announce = |url: &str| {
        let dev = json!({"url": url, "apiKey": terminal.caller.key, "databaseUrl": "", "adminDatabaseUrl": "", "redisUrl": ""});
        std::fs::write(folder.path().join("dev.json"), dev.to_string()).unwrap();
    };
    import(&[])
        .await
        .fails("`memward dev` is not running, or is still starting");
    // Bound and not listening, so that it refuses connections and no other test can take it.
    let stopped = tokio::net::TcpSocket::new_v4().unwrap();
    stopped.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    announce(&format!("http://{}/graphql", stopped.local_addr().unwrap()));
    import(&[])
        .await
        .fails("`memward dev` is not running, or is still starting");

    announce(&terminal.url);
    let base = terminal.url.trim_end_matches("graphql");
    import(&["--url", base]).await.fails("a URL needs a key");
    assert!(
        !import(&["--url", base, "--key", "hunter2"])
            .await
            .fails("")
            .err
            .contains("hunter2")
    );
    assert!(stored(&app).await.is_empty());
    import(&[]).await.counts("1 stored");
    import(&["--url", base, "--key", &terminal.caller.key])
        .await
        .counts("1 repeated");
    assert!(
        !terminal
            .run(&["import", "--help"], b"")
            .await
            .counts("MEMWARD_KEY")
            .out
            .contains(&terminal.caller.key)
    );
}

#[tokio::test]
async fn a_line_that_has_already_expired_is_counted_as_that() {
    let (app, terminal) = Terminal::start().await;
    let input = jsonl([
        json!({"content": "over", "expiresAt": "2001-01-01"}),
        json!({"content": "lasts", "expiresAt": "2999-01-01"}),
    ]);
    terminal.import(FRIEND, input).await.says(
        "1 stored (0 private, 1 shared, 0 redacted), 0 repeated\nmemories skipped as expired: 1",
    );
    assert_eq!(stored(&app).await, ["lasts"]);
}
