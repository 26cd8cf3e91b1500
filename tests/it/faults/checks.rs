//! What must hold after every fault.

use std::collections::HashSet;

use super::{
    load::{BATCH_SIZE, Batch, Forgetting, Ledger, MARK},
    site::{Server, Site},
    tenant::Tenant,
};
use crate::support::{Value, column, eventually, json};

impl Site {
    /// Holds the database, the answers and the gateways' logs against what the writers were told.
    pub async fn check(&self, ledgers: &[Ledger], servers: &[&Server]) {
        for (ledger, other) in ledgers.iter().zip(ledgers.iter().cycle().skip(1)) {
            self.batches_are_whole(ledger).await;
            for batch in &ledger.batches {
                if let Some(ids) = &batch.ids {
                    is_findable(ledger, batch, ids).await;
                }
            }
            is_hidden(ledger, &other.tenant).await;
            self.audit_log_verifies(&ledger.tenant).await;
        }
        for log in servers.iter().map(|server| server.process.output()) {
            let is_bad = |line: &&str| line.contains(r#""level":"ERROR""#) || line.contains(MARK);
            assert_eq!(log.lines().find(is_bad), None);
        }
    }

    /// The text of the writers' memories, as one snapshot has it.
    pub async fn stored(&self, tenant: &Tenant) -> HashSet<String> {
        let rows: Vec<(String, bool)> = sqlx::query_as(
            "SELECT content, embedding IS NOT NULL
                 AND terms <> '{}'
                 AND EXISTS (SELECT FROM audit_entries e
                             WHERE e.org_id = m.org_id AND action = 'memory.remember' AND m.id = ANY(subjects))
             FROM memories m WHERE org_id = $1::uuid AND agent_id = $2::uuid",
        )
        .bind(&tenant.org)
        .bind(&tenant.agent)
        .fetch_all(&self.admin)
        .await
        .unwrap();
        let mut stored = HashSet::new();
        for (content, is_whole) in rows {
            assert!(
                is_whole,
                "{content:?} lacks its vector, terms or audit entry"
            );
            assert!(stored.insert(content), "a memory was stored twice");
        }
        stored
    }

    async fn batches_are_whole(&self, ledger: &Ledger) {
        let stored = self.stored(&ledger.tenant).await;
        stored.iter().for_each(|content| ledger.may_see(content));
        for batch in &ledger.batches {
            let first = usize::from(batch.forgetting != Forgetting::NotAsked);
            let is_there: Vec<bool> = (first..BATCH_SIZE)
                .map(|item| stored.contains(&batch.content(item)))
                .collect();
            let expected = batch.ids.is_some() || is_there[0];
            assert!(
                is_there.iter().all(|is_there| *is_there == expected),
                "of {} (ids {:?}), these are stored: {is_there:?}",
                batch.word,
                batch.ids
            );
        }
    }

    async fn audit_log_verifies(&self, tenant: &Tenant) {
        let of_org = |table| {
            format!(
                "SELECT count(*) FROM {table} WHERE org_id = '{}'",
                tenant.org
            )
        };
        let entries = self.count(&of_org("audit_entries")).await;
        eventually("every entry is sealed", async || {
            self.count(&of_org("audit_queue")).await == 0
        })
        .await;
        let verify = "{ verifyAuditLog { intact verified problem } }";
        let verdict = &tenant.ask(verify, json!({})).await["verifyAuditLog"];
        assert_eq!(verdict["intact"], true, "{verdict}");
        assert!(
            verdict["verified"].as_i64().unwrap() >= entries,
            "{verdict}"
        );
    }

    /// Waits until Redis has no body for any memory that was forgotten.
    pub async fn until_evicted(&self, ledgers: &[Ledger]) {
        let mut exists = redis::cmd("EXISTS");
        for Ledger { tenant, batches } in ledgers {
            for batch in batches {
                if batch.forgetting == Forgetting::Acknowledged {
                    exists.arg(tenant.cache_key(&batch.ids.as_ref().unwrap()[0]));
                }
            }
        }
        eventually("forgotten text has left Redis", async || {
            command::<usize>(&self.database.redis_url, &exists).await == 0
        })
        .await;
    }
}

/// Runs a Redis command, and not through the proxy.
pub async fn command<T: redis::FromRedisValue>(url: &str, command: &redis::Cmd) -> T {
    let patient = redis::AsyncConnectionConfig::new()
        .set_connection_timeout(None)
        .set_response_timeout(None);
    let client = redis::Client::open(url).unwrap();
    let connection = client.get_multiplexed_async_connection_with_config(&patient);
    let mut connection = connection.await.unwrap();
    command.query_async(&mut connection).await.unwrap()
}

async fn look_for(batch: &Batch, id: &str, caller: &Tenant) -> Value {
    let query = "query($agent: ID!, $word: String, $vector: [Float!], $id: ID!) {
        byWord: search(input: {agentId: $agent, query: $word, mode: TEXT}) { memory { content } }
        byVector: search(input: {agentId: $agent, embedding: $vector, mode: VECTOR, first: 1}) { memory { content } }
        byId: memory(id: $id) { content } }";
    let variables =
        json!({"agent": caller.agent, "word": batch.word, "vector": batch.vector(1), "id": id});
    caller.ask(query, variables).await
}

async fn is_findable(ledger: &Ledger, batch: &Batch, ids: &[String]) {
    let found = look_for(batch, &ids[0], &ledger.tenant).await;
    let has_first = match batch.forgetting {
        Forgetting::NotAsked => true,
        Forgetting::InDoubt => !found["byId"].is_null(),
        Forgetting::Acknowledged => false,
    };
    let first = has_first.then(|| json!({"content": batch.content(0)}));
    assert_eq!(found["byId"], json!(first));
    let mut by_word = column(&found["byWord"], "/memory/content");
    by_word.sort();
    let kept = (usize::from(!has_first)..BATCH_SIZE).map(|item| batch.content(item));
    assert_eq!(by_word, kept.collect::<Vec<_>>());
    assert_eq!(
        column(&found["byVector"], "/memory/content"),
        [batch.content(1)]
    );
}

/// Looks for the newest batch, which has just been cached, as another org.
async fn is_hidden(ledger: &Ledger, stranger: &Tenant) {
    let mut newest_first = ledger.batches.iter().rev();
    let batch = newest_first.find(|batch| batch.ids.is_some()).unwrap();
    let found = look_for(batch, &batch.ids.as_ref().unwrap()[1], stranger).await;
    assert!(!found.to_string().contains(&batch.word), "{found}");
}
