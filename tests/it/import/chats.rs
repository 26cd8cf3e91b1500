//! Importing messages and documents.

use super::{Terminal, jsonl, stored};
use crate::support::json;

#[tokio::test]
async fn messages_come_in_however_they_are_saved_and_only_once() {
    let messages = json!([
    {"role": "developer", "content": "be kind"}, {"role": "user", "name": "Ana", "content": [{"type": "text", "text": "yes"}, {"type": "image_url", "image_url": {"url": "x"}}]},
    {"role": "assistant", "content": null, "tool_calls": []}, {"role": "tool", "tool_call_id": "1", "content": "42"}, {"role": "user", "content": "yes"},
    ]);
    let request = json!({"model": "m", "messages": messages});
    for file in [
        format!("{messages:#}"),
        jsonl(messages.as_array().unwrap().clone()),
        jsonl([request.clone()]),
        format!("{request:#}"),
    ] {
        let (app, terminal) = Terminal::start().await;
        for counts in [
            "4 stored (4 private, 0 shared, 0 redacted), 0 repeated",
            "0 stored (0 private, 0 shared, 0 redacted), 4 repeated",
        ] {
            terminal
                .import(&["--agent", "a", "--actor", "ana"], &file)
                .await
                .says(counts);
        }
        assert_eq!(
            stored(&app).await,
            ["be kind", "yes", "42", "yes"],
            "{file}"
        );
        assert_eq!(
            app.value(
                "SELECT array_agg(concat(role, metadata ->> 'speaker') ORDER BY id) FROM memories"
            )
            .await,
            json!(["system", "userAna", "tool", "user"])
        );
    }
}

#[tokio::test]
async fn a_markdown_file_is_a_document_and_memories_in_a_text_file_are_not() {
    let ((app, terminal), folder) = (Terminal::start().await, tempfile::tempdir().unwrap());
    let import = async |name: &str, bytes: &[u8]| {
        let path = folder.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        terminal
            .run(&["import", path.to_str().unwrap(), "--agent", "a"], b"")
            .await
    };
    let utf16 = Vec::from_iter(
        "\u{feff}# Café\r\n\r\nOpens at nine."
            .encode_utf16()
            .flat_map(u16::to_le_bytes),
    );
    import("Guide.MD", &utf16)
        .await
        .says("put Guide.MD as 1 passage");
    import("Guide.MD", b"caf\xe9").await.fails("UTF-8");
    import("lines.txt", br#"{"content": "mine", "actorId": "ana"}"#)
        .await
        .counts("1 private");
    import("other.txt", b"whose?").await.fails("--actor");
    assert_eq!(stored(&app).await, ["Café\n\nOpens at nine.", "mine"]);
}

#[tokio::test]
async fn whose_messages_they_are_is_never_passed_over() {
    let (app, terminal) = Terminal::start().await;
    let said = json!({"role": "user", "content": "mine", "id": "m1"});
    let import = async |line| terminal.import(&["--agent", "a"], jsonl([line])).await;
    import(json!({"customer": "ana", "messages": [said]}))
        .await
        .fails("customer");
    import(json!({"user_id": null, "messages": [said]}))
        .await
        .fails("user_id");
    import(json!({"role": "user", "text": "lost"}))
        .await
        .fails("content: is missing");
    import(json!({"user_id": "ana", "session_id": "s", "messages": [said]}))
        .await
        .counts("1 private");
    import(
        json!({"userId": "ana", "sessionId": "s", "role": "user", "content": "mine", "id": "m1"}),
    )
    .await
    .counts("1 repeated");
    assert_eq!(stored(&app).await, ["mine"]);
}
