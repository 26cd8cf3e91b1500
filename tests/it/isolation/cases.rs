//! One use of every root field, aimed at data that belongs to someone else.

use crate::support::{App, Client, Value, json, text};

/// A word that only the victim's data holds.
pub const MARK: &str = "zanzibar";

/// A root field, the scopes of which it needs one, and an operation that uses it. Operations may
/// use `$agent`, `$memory` and `$other`, and `...All` for everything about a memory.
pub type Case = (&'static str, &'static [&'static str], &'static str);

const READ: &[&str] = &["memory:read"];
const WRITE: &[&str] = &["memory:write"];
const SEE_AGENTS: &[&str] = &["memory:read", "agent:manage"];
const AUDIT: &[&str] = &["audit:read"];
const SEVERAL: &[&str] = &["no one scope is enough"];
const ERASE: &[&str] = &["memory:erase"];
const ANY: &[&str] = &[];

/// In an order in which the owner can run them all.
#[rustfmt::skip]
pub const CASES: &[Case] = &[
    ("viewer", ANY, "query { viewer { org { id name } scopes actorId } }"),
    ("agent", SEE_AGENTS, "query { agent(id: $agent) { name } named: agent(name: \"zanzibar agent\") { id } }"),
    ("agents", SEE_AGENTS, "query { agents { nodes { id name } } }"),
    ("actors", READ, "query { actors { nodes { id memoryCount } } }"),
    ("memory", READ, "query { memory(id: $memory) { ...All } past: memory(id: $memory, asOf: \"2999-01-01T00:00:00Z\") { ...All } }"),
    ("memories", READ, "query { memories { nodes { ...All } } own: memories(agentId: $agent) { nodes { ...All } } }"),
    ("stats", READ, "query { stats { byTag { tag } byAgent { count } } own: stats(agentId: $agent) { byTag { tag } } }"),
    ("node", SEE_AGENTS, "query { node(id: $memory) { ...All } agent: node(id: $agent) { ... on Agent { name } } }"),
    ("search", READ, "query { search(input: {agentId: $agent, query: \"spice island\"}) { memory { ...All } } }"),
    ("hotMemories", READ, "query { hotMemories(agentId: $agent) { ...All } }"),
    ("auditLog", AUDIT, "query { auditLog { nodes { action actorId agentId subjectIds detail } } }"),
    ("auditLeaves", AUDIT, "query { auditLeaves { data } }"),
    ("auditCheckpoint", AUDIT, "query { auditCheckpoint { orgId } }"),
    ("auditInclusionProof", AUDIT, "query { auditInclusionProof(position: 0, size: 1) }"),
    ("auditConsistencyProof", AUDIT, "query { auditConsistencyProof(from: 1, to: 1) }"),
    ("verifyAuditLog", AUDIT, "query { verifyAuditLog { intact } }"),
    ("previewWrites", WRITE, "query { previewWrites(inputs: [{agentId: $agent, content: \"zanzibar is a spice island\"}]) { duplicate } }"),
    ("conflicts", &["memory:review"], "query { conflicts { nodes { id incoming { id } existing { id } } } }"),
    ("resolveConflict", &["memory:review"], "mutation { resolveConflict(input: {id: $conflict, resolution: DISMISS}) { incoming { id } } }"),
    ("feedback", WRITE, "mutation { feedback(input: {memoryId: $memory, helpful: true}) { id } }"),
    // The cursors start the pass over memories, and the pass over revisions and edges.
    ("export", &["memory:export"], "query { export(after: \"eyJNZW1vcmllcyI6bnVsbH0\") { records } links: export(after: \"eyJMaW5rcyI6W251bGwsbnVsbF19\") { records } own: export(agentId: $agent) { records } }"),
    ("previewRestore", SEVERAL, "query { previewRestore(records: [{version: 1, type: \"relationship\", sourceId: $other, targetId: $memory, sourceAgentId: $agent, targetAgentId: $agent, kind: \"specializes\", createdAt: \"2024-01-01T00:00:00Z\"}]) { outcome } }"),
    ("restore", SEVERAL, "mutation { restore(records: [{version: 1, type: \"relationship\", sourceId: $other, targetId: $memory, sourceAgentId: $agent, targetAgentId: $agent, kind: \"specializes\", createdAt: \"2024-01-01T00:00:00Z\"}]) { outcome } }"),
    ("erasure", ERASE, "query { erasure(id: $erasure) { subject } }"),
    ("erasures", ERASE, "query { erasures { nodes { id subject } } }"),
    ("detectPii", ANY, "query { detectPii(text: \"ana@example.com\") { detected } }"),
    ("redactPii", ANY, "query { redactPii(text: \"ana@example.com\") { text } }"),
    ("orgPolicy", &["org:manage"], "query { orgPolicy { language pii { email } } }"),
    ("quarantinedMemories", &["memory:review"], "query { quarantinedMemories { nodes { id content actorId } } }"),
    ("setPiiPolicy", &["org:manage"], "mutation { setPiiPolicy(input: {iban: REJECT}) { pii { iban } } }"),
    ("setLanguage", &["org:manage"], "mutation { setLanguage(language: \"english\") { language } }"),
    ("createAgent", &["agent:manage"], "mutation { createAgent(input: {name: \"another\"}) { id } }"),
    ("renameAgent", &["agent:manage"], "mutation { renameAgent(input: {id: $agent, name: \"renamed\"}) { name } }"),
    ("remember", WRITE, "mutation { remember(input: {agentId: $agent, content: \"planted\"}) { duplicate } }"),
    ("rememberMany", WRITE, "mutation { rememberMany(inputs: [{agentId: $agent, content: \"also planted\"}]) { duplicate } }"),
    ("updateMemory", WRITE, "mutation { updateMemory(input: {id: $memory, tags: [\"changed\"]}) { id } }"),
    ("relate", WRITE, "mutation { relate(input: {sourceId: $other, targetId: $memory, kind: CONTRADICTS}) { kind } }"),
    ("supersede", WRITE, "mutation { supersede(id: $other, input: {agentId: $agent, content: \"replaced\"}) { duplicate } }"),
    ("releaseMemory", &["memory:review"], "mutation { releaseMemory(id: $other) { id } }"),
    ("deleteQuarantinedMemory", &["memory:review"], "mutation { deleteQuarantinedMemory(id: $other) }"),
    ("forget", &["memory:delete"], "mutation { forget(id: $memory) }"),
    // These leave nothing for a later case to work on.
    ("eraseActor", ERASE, "mutation { eraseActor(actorId: \"zanzibar user\") { memoriesErased } }"),
    ("eraseAgent", ERASE, "mutation { eraseAgent(agentId: $agent) { memoriesErased } }"),
];

const ALL: &str =
    "fragment All on Memory { id content tags metadata actorId sessionId agent { name }
    conflicts { existing { id content } } history { content } relationships { source { id content } target { id content } } }";

/// An org with two related memories, private to one end user, that all hold [`MARK`].
pub struct Victim {
    pub owner: Client,
    pub agent: String,
    pub memory: String,
    pub other: String,
    /// The id of a receipt.
    pub erasure: String,
}

impl Victim {
    pub const ACTOR: &str = "zanzibar user";

    pub async fn new(app: &App) -> Self {
        let owner = app.org("zanzibar org").await;
        let agent = owner.create_agent("zanzibar agent").await;
        let private = |content: &str| -> Value {
            json!({"content": content, "actorId": Self::ACTOR, "sessionId": MARK, "tags": [MARK], "metadata": {MARK: MARK}})
        };
        let memory = owner
            .remember_with(&agent, private("zanzibar is an island"))
            .await;
        owner
            .update(&memory, json!({"content": "zanzibar is a spice island"}))
            .await
            .data();
        let other = owner
            .remember_with(&agent, private("zanzibar grows cloves"))
            .await;
        owner.relate(&memory, &other).await.data();
        app.catch_up().await;
        // The escalation takes the id of its incoming memory.
        app.sql(&format!(
            "INSERT INTO escalations (org_id, id, agent_id, incoming_id, existing_id, similarity)
             VALUES ('{}', '{other}', '{agent}', '{other}', '{memory}', 0.9)",
            owner.org
        ))
        .await;
        // A leak through Redis needs something there to leak.
        assert_eq!(owner.hot(&agent, 10).await.len(), 2);
        let erase = "mutation { eraseActor(actorId: \"nobody\") { id } }";
        let erasure = text(&owner.ask(erase, json!({})).await["eraseActor"]["id"]);
        Self {
            erasure,
            owner,
            agent,
            memory,
            other,
        }
    }

    /// A case's operation, aimed at this victim.
    pub fn aim(&self, operation: &str) -> String {
        let ids = [
            ("$agent", &self.agent),
            ("$memory", &self.memory),
            ("$other", &self.other),
            ("$conflict", &self.other),
            ("$erasure", &self.erasure),
        ];
        let operation = ids.iter().fold(operation.to_owned(), |text, (name, id)| {
            text.replace(name, &format!("\"{id}\""))
        });
        if operation.contains("...All") {
            format!("{operation} {ALL}")
        } else {
            operation
        }
    }
}
