"""A use of every root field. `costs.py` fills in each `$name`."""

from typing import NamedTuple


class Case(NamedTuple):
    caller: str
    name: str
    """It begins with the field's name."""
    query: str


LISTS = {
    "memories": "memories(agentId: $agent) { nodes { id content } }",
    "memories by a tag": 'memories(agentId: $agent, filter: {tags: ["rare"]}) { nodes { id content } }',
    "memories by a category": "memories(agentId: $agent, filter: {categories: [PROCEDURAL]}) { nodes { id content } }",
    "memories by metadata": 'memories(agentId: $agent, filter: {metadata: [{key: "rare", eq: true}]}) { nodes { id content } }',
    "memories by a status": "memories(agentId: $agent, filter: {statuses: [SUPERSEDED]}) { nodes { id content } }",
    "memories by dates": 'memories(agentId: $agent, filter: {observedBefore: "2002-01-01"}) { nodes { id content } }',
    "memories as of a time": "memories(agentId: $agent, filter: {asOf: $then}) { nodes { id content } }",
    "memories counted by a tag": 'memories(filter: {tags: ["rare"]}) { totalCount }',
    "memories in the order of change": "memories(agentId: $agent, orderBy: UPDATED_AT) { nodes { id content } }",
    "documents": "documents(agentId: $agent) { nodes { name } }",
    "agent with its count": "agent(id: $agent) { memoryCount }",
    "agents": "agents { nodes { name memoryCount } }",
    "actors": "actors { nodes { id memoryCount } }",
    "hotMemories": "hotMemories(agentId: $agent, allActors: true) { content }",
    "stats": "stats { memoryCount byTag { tag } series(interval: MONTH) { count } }",
    "conflicts": "conflicts { nodes { id } }",
    "quarantinedMemories": "quarantinedMemories { nodes { id } }",
    "extractions": "extractions { id }",
    "apiKeys": "apiKeys { nodes { id } }",
    "export": 'export(after: "eyJNZW1vcmllcyI6bnVsbH0") { records }',
    "export of links": 'export(after: "eyJMaW5rcyI6W251bGwsbnVsbF19") { records }',
}
OWN_READS = {
    "viewer": "viewer { org { name } }",
    "memory": "memory(id: $memory) { content history { content } relationships { kind } conflicts { id } }",
    "node": "node(id: $memory) { id }",
    "search": 'search(input: {agentId: $agent, query: "painting", embedding: $vector}) { memory { content } }',
    "search by a tag": 'search(input: {agentId: $agent, embedding: $vector, filter: {tags: ["rare"]}}) { score }',
    "recall": 'recall(input: {query: "painting", embedding: $vector}) { text }',
    "eventCursor": "eventCursor",
    "detectPii": 'detectPii(text: "ana@example.com") { detected }',
    "redactPii": 'redactPii(text: "ana@example.com") { text }',
    "allowedCidrs": "allowedCidrs",
    "previewWrites": "previewWrites(inputs: [{agentId: $agent, content: $new, embedding: $vector}]) { duplicate }",
    "extraction": "extraction(id: $extraction) { status }",
}
OWN_WRITES = {
    "remember": "remember(input: {agentId: $agent, content: $new, embedding: $vector}) { duplicate }",
    "rememberMany": "rememberMany(inputs: [{agentId: $agent, content: $new, embedding: $vector}, {agentId: $agent, content: $new, embedding: $vector}]) { duplicate }",
    "addMessages": "addMessages(input: {agentId: $agent, messages: [{role: USER, content: $new}]}) { results { duplicate } }",
    "updateMemory": 'updateMemory(input: {id: $fresh, tags: ["new"]}) { id }',
    "supersede": "supersede(id: $fresh, input: {agentId: $agent, content: $new, embedding: $vector}) { duplicate }",
    "relate": "relate(input: {sourceId: $fresh, targetId: $memory, kind: CONTRADICTS}) { kind }",
    "feedback": "feedback(input: {memoryId: $fresh, helpful: true}) { id }",
    "forget": "forget(id: $fresh, lineage: true)",
    "forgetMany": 'forgetMany(filter: {tags: ["new"]})',
    "putDocument": 'putDocument(input: {agentId: $agent, name: $new, text: "A line."}) { id }',
    "forgetDocument": "forgetDocument(id: $document)",
    "retryExtraction": "retryExtraction(id: $extraction) { id }",
    "resolveConflict": "resolveConflict(input: {id: $conflict, resolution: DISMISS}) { id }",
    "releaseMemory": "releaseMemory(id: $held) { id }",
    "deleteQuarantinedMemory": "deleteQuarantinedMemory(id: $held)",
    "issueToken": 'issueToken(input: {scopes: ["memory:read"], actorId: "ana"}) { expiresAt }',
    "createApiKey": 'createApiKey(input: {name: "key", scopes: ["memory:read"], actorId: "ana"}) { key { id } }',
    "rotateApiKey": "rotateApiKey(id: $key) { key { id } }",
    "revokeApiKey": "revokeApiKey(id: $key, descendants: true)",
}
ORG_READS = {
    "previewRestore": 'previewRestore(records: [{version: 1, type: "relationship", sourceId: $fresh, targetId: $memory, sourceAgentId: $agent, targetAgentId: $agent, kind: "specializes", createdAt: "2024-01-01T00:00:00Z"}]) { outcome }',
    "auditLog": "auditLog { nodes { action } }",
    "auditLog by an action": 'auditLog(filter: {action: "org.create"}) { nodes { action } }',
    "auditLog by a subject": "auditLog(filter: {subjectId: $memory}) { nodes { action } }",
    "auditLog by a key": "auditLog(filter: {keyId: $memory}) { nodes { action } }",
    "auditLog by an agent": "auditLog(filter: {agentId: $memory}) { nodes { action } }",
    "auditLog by an end user": 'auditLog(filter: {actorId: "nobody"}) { nodes { action } }',
    "auditLog by a time": "auditLog(filter: {until: $then}) { nodes { action } }",
    "auditLeaves": "auditLeaves { data }",
    "auditCheckpoint": "auditCheckpoint { size }",
    "auditInclusionProof": "auditInclusionProof(position: 0, size: 4)",
    "auditConsistencyProof": "auditConsistencyProof(from: 1, to: 4)",
    "verifyAuditLog": "verifyAuditLog { intact }",
    "erasure": "erasure(id: $memory) { id }",
    "erasures": "erasures { nodes { id } }",
    "tryPiiPolicy": 'tryPiiPolicy(text: "ana@example.com") { text }',
    "usage": "usage { searches }",
    "orgPolicy": "orgPolicy { language }",
}
ORG_WRITES = {
    "restore": 'restore(records: [{version: 1, type: "relationship", sourceId: $fresh, targetId: $memory, sourceAgentId: $agent, targetAgentId: $agent, kind: "specializes", createdAt: "2024-01-01T00:00:00Z"}]) { outcome }',
    "createAgent": "createAgent(input: {name: $new}) { id }",
    "renameAgent": "renameAgent(input: {id: $spare, name: $new}) { id }",
    "updateAgent": "updateAgent(input: {id: $spare, retentionDays: 9}) { id }",
    "eraseAgent": "eraseAgent(agentId: $spare) { id }",
    "eraseActor": "eraseActor(actorId: $new) { id }",
    "setAllowedCidrs": "setAllowedCidrs(cidrs: [])",
    "setLanguage": 'setLanguage(language: "english") { language }',
    "setPiiPolicy": "setPiiPolicy(input: {email: REDACT}) { language }",
}
OPERATOR_READS = {
    "orgs": "orgs(first: 2) { nodes { name usage { searches } } }",
    "breakGlassRequest": "breakGlassRequest(id: $asked) { id }",
    "breakGlassRequests": "breakGlassRequests { nodes { id } }",
}
OPERATOR_WRITES = {
    "updateOrg": "updateOrg(input: {id: $org, suspended: false}) { id }",
    "createOrg": 'createOrg(input: {name: "new", externalId: $new}) { created }',
    "requestBreakGlass": 'requestBreakGlass(input: {orgId: $org, scopes: ["memory:read"], reason: "timing"}) { id }',
    "redeemBreakGlass": "redeemBreakGlass(id: $approved) { secret }",
    "revokeBreakGlass": "revokeBreakGlass(id: $asked) { id }",
}


def cases(caller: str, kind: str, fields: dict[str, str]) -> list[Case]:
    return [Case(caller, name, f"{kind} {{ {field} }}") for name, field in fields.items()]


OWN = cases("user", "query", LISTS | OWN_READS) + cases("user", "mutation", OWN_WRITES)
ORG = [
    *cases("org", "query", LISTS | ORG_READS),
    *cases("org", "mutation", ORG_WRITES),
    *cases("asker", "query", OPERATOR_READS),
    *cases("asker", "mutation", OPERATOR_WRITES),
    Case("approver", "approveBreakGlass", "mutation { approveBreakGlass(id: $asked) { id } }"),
    Case("grant", "eraseOrg", "mutation { eraseOrg(confirmName: $doomed) { id } }"),
]
