//! One use of every root field, aimed at data that belongs to someone else.

use crate::support::{App, Client, Value, json, text};

/// A word that only the victim's data holds.
pub const MARK: &str = "zanzibar";

/// A root field and an operation that uses it; its scopes are in `src/graphql/scopes.rs`. Operations
/// may use the ids that [`Victim::aim`] fills in, and `...All` for everything about a memory.
pub type Case = (&'static str, &'static str);

/// In an order in which the owner can run them all.
#[rustfmt::skip]
pub const CASES: &[Case] = &[
    ("viewer", "query { viewer { org { id name } scopes actorId } }"),
    ("agent", "query { agent(id: $agent) { name } named: agent(name: \"zanzibar agent\") { id } }"),
    ("agents", "query { agents { nodes { id name } } }"),
    ("actors", "query { actors { nodes { id memoryCount } } }"),
    ("memory", "query { memory(id: $memory) { ...All } past: memory(id: $memory, asOf: \"2999-01-01T00:00:00Z\") { ...All } }"),
    ("memories", "query { memories { nodes { ...All } } own: memories(agentId: $agent) { nodes { ...All } } }"),
    ("stats", "query { stats { byTag { tag } byAgent { count } } own: stats(agentId: $agent) { byTag { tag } } }"),
    ("node", "query { node(id: $memory) { ...All } agent: node(id: $agent) { ... on Agent { name } } }"),
    ("search", "query { search(input: {agentId: $agent, query: \"spice island\", allActors: true}) { memory { ...All } } }"),
    ("recall", "query { recall(input: {agentId: $agent, query: \"spice island\", allActors: true}) { text memories { id content } } all: recall(input: {allActors: true}) { text } named: recall(input: {agent: \"zanzibar agent\", allActors: true}) { text } }"),
    ("extraction", "query { extraction(id: $other) { id status } }"),
    ("extractions", "query { extractions { id status } }"),
    ("retryExtraction", "mutation { retryExtraction(id: $other) { id } }"),
    ("hotMemories", "query { hotMemories(agentId: $agent, allActors: true) { ...All } }"),
    ("eventCursor", "query { eventCursor }"),
    ("auditLog", "query { auditLog { nodes { action actorId agentId subjectIds detail } } }"),
    ("auditLeaves", "query { auditLeaves { data } }"),
    ("auditCheckpoint", "query { auditCheckpoint { orgId } }"),
    ("auditInclusionProof", "query { auditInclusionProof(position: 0, size: 1) }"),
    ("auditConsistencyProof", "query { auditConsistencyProof(from: 1, to: 1) }"),
    ("verifyAuditLog", "query { verifyAuditLog { intact } }"),
    ("previewWrites", "query { previewWrites(inputs: [{agentId: $agent, actorId: \"zanzibar user\", content: \"zanzibar is a spice island\"}]) { duplicate } }"),
    ("conflicts", "query { conflicts { nodes { id incoming { id } existing { id } } } }"),
    ("resolveConflict", "mutation { resolveConflict(input: {id: $conflict, resolution: DISMISS}) { incoming { id } } }"),
    ("feedback", "mutation { feedback(input: {memoryId: $memory, helpful: true}) { id } }"),
    // The cursors start the pass over memories, and the pass over revisions and edges.
    ("export", "query { export(after: \"eyJNZW1vcmllcyI6bnVsbH0\") { records } links: export(after: \"eyJMaW5rcyI6W251bGwsbnVsbF19\") { records } own: export(agentId: $agent) { records } }"),
    ("previewRestore", "query { previewRestore(records: [{version: 1, type: \"relationship\", sourceId: $other, targetId: $memory, sourceAgentId: $agent, targetAgentId: $agent, kind: \"specializes\", createdAt: \"2024-01-01T00:00:00Z\"}]) { outcome } }"),
    ("restore", "mutation { restore(records: [{version: 1, type: \"relationship\", sourceId: $other, targetId: $memory, sourceAgentId: $agent, targetAgentId: $agent, kind: \"specializes\", createdAt: \"2024-01-01T00:00:00Z\"}]) { outcome } }"),
    ("erasure", "query { erasure(id: $erasure) { subject } }"),
    ("erasures", "query { erasures { nodes { id subject } } }"),
    ("usage", "query { usage { storedMemories days { memoriesWritten } } }"),
    ("orgs", "query { orgs { nodes { suspended usage { searches } } } }"),
    ("updateOrg", "mutation { updateOrg(input: {id: $agent, suspended: true}) { suspended } }"),
    ("documents", "query { documents(agentId: $agent) { nodes { name } } all: documents { nodes { id name actorId } } }"),
    ("tryPiiPolicy", "query { tryPiiPolicy(text: \"ana@example.com\", policy: {email: REDACT}) { text } }"),
    ("detectPii", "query { detectPii(text: \"ana@example.com\") { detected } }"),
    ("redactPii", "query { redactPii(text: \"ana@example.com\") { text } }"),
    ("orgPolicy", "query { orgPolicy { language pii { email } } }"),
    ("quarantinedMemories", "query { quarantinedMemories { nodes { id content actorId } } }"),
    ("setPiiPolicy", "mutation { setPiiPolicy(input: {iban: REJECT}) { pii { iban } } }"),
    ("setLanguage", "mutation { setLanguage(language: \"english\") { language } }"),
    ("apiKeys", "query { apiKeys { nodes { id name agentId actorId } } }"),
    ("allowedCidrs", "query { allowedCidrs }"),
    ("setAllowedCidrs", "mutation { setAllowedCidrs(cidrs: []) }"),
    ("createApiKey", "mutation { createApiKey(input: {name: \"new\", scopes: [\"key:manage\"], agentId: $agent}) { key { id } } }"),
    ("rotateApiKey", "mutation { rotateApiKey(id: $key) { key { name actorId } } }"),
    ("revokeApiKey", "mutation { revokeApiKey(id: $key, descendants: true) }"),
    ("issueToken", "mutation { issueToken(input: {scopes: [\"memory:read\"], agentId: $agent}) { expiresAt } }"),
    ("createOrg", "mutation { createOrg(input: {name: \"new\", externalId: \"new\"}) { created } }"),
    ("requestBreakGlass", "mutation { requestBreakGlass(input: {orgId: $org, scopes: [\"memory:read\"], reason: \"why\"}) { status } }"),
    ("breakGlassRequest", "query { breakGlassRequest(id: $key) { orgId } }"),
    ("breakGlassRequests", "query { breakGlassRequests { nodes { orgId reason } } }"),
    ("approveBreakGlass", "mutation { approveBreakGlass(id: $key) { status } }"),
    ("redeemBreakGlass", "mutation { redeemBreakGlass(id: $key) { secret } }"),
    ("revokeBreakGlass", "mutation { revokeBreakGlass(id: $key) { status } }"),
    ("eraseOrg", "mutation { eraseOrg(confirmName: \"zanzibar org\") { kind } }"),
    ("createAgent", "mutation { createAgent(input: {name: \"another\"}) { id } }"),
    ("renameAgent", "mutation { renameAgent(input: {id: $agent, name: \"renamed\"}) { name } }"),
    ("updateAgent", "mutation { updateAgent(input: {id: $agent, retentionDays: 1}) { name } }"),
    ("addMessages", "mutation { addMessages(input: {agentId: $agent, actorId: \"zanzibar user\", messages: [{role: USER, content: \"said\"}]}) { results { duplicate } } }"),
    ("forgetMany", "mutation { forgetMany(ids: [$passage]) }"),
    ("putDocument", "mutation { putDocument(input: {agentId: $agent, actorId: \"zanzibar user\", name: \"guide\", text: \"swapped\"}) { id } }"),
    ("forgetDocument", "mutation { forgetDocument(id: $document) }"),
    ("remember", "mutation { remember(input: {agentId: $agent, actorId: \"zanzibar user\", content: \"planted\"}) { duplicate } }"),
    ("rememberMany", "mutation { rememberMany(inputs: [{agentId: $agent, actorId: \"zanzibar user\", content: \"also planted\"}]) { duplicate } }"),
    ("updateMemory", "mutation { updateMemory(input: {id: $memory, tags: [\"changed\"]}) { id } }"),
    ("relate", "mutation { relate(input: {sourceId: $other, targetId: $memory, kind: CONTRADICTS}) { kind } }"),
    ("supersede", "mutation { supersede(id: $other, input: {agentId: $agent, content: \"replaced\"}) { duplicate } }"),
    ("releaseMemory", "mutation { releaseMemory(id: $other) { id } }"),
    ("deleteQuarantinedMemory", "mutation { deleteQuarantinedMemory(id: $other) }"),
    ("forget", "mutation { forget(id: $memory, lineage: true) }"),
    // These leave nothing for a later case to work on.
    ("eraseActor", "mutation { eraseActor(actorId: \"zanzibar user\") { memoriesErased } }"),
    ("eraseAgent", "mutation { eraseAgent(agentId: $agent) { memoriesErased } }"),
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
    pub document: String,
    pub passage: String,
    /// The id of a receipt.
    pub erasure: String,
    /// The id of a key that is bound to the agent and the end user.
    pub key: String,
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
        let guide = json!({"agentId": agent, "actorId": Self::ACTOR, "name": "guide", "text": "zanzibar is an island with a guide"});
        let document = text(&owner.put_document(guide).await.data()["putDocument"]["id"]);
        let passage = format!("SELECT id FROM memories WHERE document_id = '{document}'");
        let passage = text(&app.value(&passage).await);
        let key = app
            .key(&owner, &["memory:read"], Some(&agent), Some(Self::ACTOR))
            .await;
        let key = memward::tenant::ApiKey::parse(&key.key)
            .unwrap()
            .id
            .to_string();
        app.catch_up().await;
        // The escalation takes the id of its incoming memory.
        app.sql(&format!(
            "INSERT INTO escalations (org_id, id, agent_id, incoming_id, existing_id, similarity)
             VALUES ('{}', '{other}', '{agent}', '{other}', '{memory}', 0.9)",
            owner.org
        ))
        .await;
        // So does the extraction.
        app.sql(&format!(
            "INSERT INTO extractions (org_id, id, agent_id, actor_id, turns, facts, status, due_at)
             VALUES ('{}', '{other}', '{agent}', '{}', '{{}}', '{{{memory}}}', 'failed', now() + '1 day')",
            owner.org, Self::ACTOR
        )).await;
        // A leak through Redis needs something there to leak.
        assert_eq!(owner.hot(&agent, 10).await.len(), 2);
        let erase = "mutation { eraseActor(actorId: \"nobody\") { id } }";
        let erasure = text(&owner.ask(erase, json!({})).await["eraseActor"]["id"]);
        Self {
            erasure,
            document,
            passage,
            owner,
            agent,
            memory,
            other,
            key,
        }
    }

    /// A case's operation, aimed at this victim.
    pub fn aim(&self, operation: &str) -> String {
        let ids = [
            ("$agent", &self.agent),
            ("$memory", &self.memory),
            ("$other", &self.other),
            ("$document", &self.document),
            ("$passage", &self.passage),
            ("$key", &self.key),
            ("$org", &self.owner.org.to_string()),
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
