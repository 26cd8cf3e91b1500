//! `memward export`, and importing what it wrote.

mod reach;
mod restore;

use crate::{
    import::{Ran, Terminal},
    support::{App, Client, Value, json, text},
};

impl Terminal {
    async fn export(&self, args: &[&str]) -> Ran {
        self.run(&[&["export"], args].concat(), b"").await
    }
}

impl Ran {
    /// All but the header, which holds the time.
    fn records(&self) -> Vec<Value> {
        self.out
            .lines()
            .skip(1)
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// One field of each record of a type.
    fn each(&self, kind: &str, field: &str) -> Vec<String> {
        self.records()
            .iter()
            .filter(|record| record["type"] == kind)
            .map(|record| text(&record[field]))
            .collect()
    }
}

async fn set_policy(app: &App, org: &Client, actions: Value) {
    let policy = json!({"pii_policy": {"actions": actions}});
    app.sql(&format!(
        "UPDATE orgs SET settings = settings || '{policy}' WHERE org_id = '{}'",
        org.org
    ))
    .await;
}

/// Three agents, with a memory of every kind. Returns the id of Ana's revised memory.
async fn fill(app: &App, org: &Client) -> String {
    let (friend, tutor) = (
        org.create_agent("friend").await,
        org.create_agent("tutor").await,
    );
    org.create_agent("idle").await;
    let input = json!({
        "content": "Ana likes green tea", "actorId": "ana", "sessionId": "chat", "tags": ["drink"],
        "metadata": {"big": u64::MAX, "small": 0.1}, "observedAt": "2024-03-01T09:30:00.123456Z", "expiresAt": "2999-01-01T00:00:00Z",
        "labels": [{"category": "PREFERENCE", "confidence": 0.9}, {"category": "BEHAVIORAL", "confidence": 0.4}],
    });
    let tea = org.remember_with(&friend, input).await;
    for content in ["Ana likes black coffee", "Ana likes cocoa"] {
        org.update(&tea, json!({"content": content})).await.data();
    }
    app.sql(&format!(
        "UPDATE memories SET helpful_votes = 3, unhelpful_votes = 1 WHERE id = '{tea}'"
    ))
    .await;
    let lisbon = org
        .remember_with(
            &friend,
            json!({"content": "Ana lives in Lisbon", "actorId": "ana"}),
        )
        .await;
    let supersede = "mutation($id: ID!, $agent: ID!) { supersede(id: $id, input: {agentId: $agent, content: \"Ana lives in Porto\"}) { duplicate } }";
    org.ask(supersede, json!({"id": lisbon, "agent": friend}))
        .await;
    let shared = org.remember(&friend, "Write to desk@example.com").await;
    let bo = org
        .remember_with(
            &tutor,
            json!({"content": "Bo studies Latin", "actorId": "bo"}),
        )
        .await;
    for target in [&shared, &bo] {
        org.relate(&tea, target).await.data();
    }
    tea
}
