"""Fills an empty database through a released memward, and prints its rows and its answers.

    record.py BINARY ADMIN_DATABASE_URL REDIS_URL > tests/releases/v1.json

`tests/it/upgrade.rs` loads each recording, migrates it, and asks the same questions.
Needs psql. Every credential in a recording opens nothing but that recording.
"""

import json
import os
import subprocess
import sys
import time
import urllib.request
from typing import Any

Json = dict[str, Any]

BINARY, DATABASE_URL, REDIS_URL = sys.argv[1:]
SECRET_KEYS = "the secret of a recorded test database"
ENVIRONMENT = os.environ | {
    "MEMWARD_ADMIN_DATABASE_URL": DATABASE_URL,
    "MEMWARD_DATABASE_URL": DATABASE_URL,
    "MEMWARD_REDIS_URL": REDIS_URL,
    "MEMWARD_SECRET_KEYS": SECRET_KEYS,
}
MEMORY = """id content actorId sessionId status tags metadata redactions revision helpfulVotes
    labels { category confidence } observedAt createdAt updatedAt expiresAt supersededAt"""
RECEIPT = "id kind subject startedAt erasedAt memoriesErased credentialsErased"
REMEMBER = (
    "mutation($input: RememberInput!) { remember(input: $input) { duplicate memory { id } } }"
)


def command(*arguments: str) -> Json:
    printed = subprocess.check_output([BINARY, *arguments, "--json"], env=ENVIRONMENT)
    record: Json = json.loads(printed)
    return record


def sql(statement: str) -> str:
    psql = ["psql", DATABASE_URL, "-XAtq", "-v", "ON_ERROR_STOP=1", "-c", statement]
    return subprocess.check_output(psql, text=True).strip()


class Gateway:
    """A running `memward serve`, and the exchanges that a later version must repeat."""

    def __init__(self) -> None:
        serve = [BINARY, "serve", "--listen", "127.0.0.1:0"]
        self.process = subprocess.Popen(serve, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True)
        log = (json.loads(line) for line in self.process.stderr or [] if "listening" in line)
        self.url = f"http://{next(log)['address']}/graphql"
        self.exchanges: list[Json] = []

    def send(self, key: str, query: str, variables: Json) -> Json:
        body = json.dumps({"query": query, "variables": variables}).encode()
        headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
        try:
            response = urllib.request.urlopen(urllib.request.Request(self.url, body, headers))
        except urllib.error.HTTPError as refusal:
            response = refusal
        answer: Json = json.load(response)
        return answer

    def ask(self, key: str, query: str, **variables: Any) -> Any:
        """The value of the operation's one field."""
        answer = self.send(key, query, variables)
        assert "errors" not in answer, answer
        return next(iter(answer["data"].values()))

    def keep(self, key: str, query: str, code: str | None = None, **variables: Any) -> None:
        """Records an exchange, which must succeed or else fail with `code`."""
        answer = self.send(key, query, variables)
        codes = [error["extensions"]["code"] for error in answer.get("errors", [])]
        assert codes == ([code] if code else []), answer
        outcome = {"code": code} if code else {"data": answer["data"]}
        self.exchanges.append({"key": key, "query": query, "variables": variables} | outcome)


def memories(gateway: Gateway, key: str) -> str:
    """Stores memories in every state, and returns their agent."""

    def mutate(field: str, **variables: Any) -> Any:
        declared = ", ".join(f"${name}: ID!" for name in variables)
        return gateway.ask(
            key, f"mutation{declared and f'({declared})'} {{ {field} }}", **variables
        )

    def remember(content: str, **more: Any) -> Any:
        given = {"agentId": agent, "content": content} | more
        return (gateway.ask(key, REMEMBER, input=given)["memory"] or {}).get("id")

    agent: str = mutate('createAgent(input: {name: "support"}) { id }')["id"]
    mutate("setPiiPolicy(input: {iban: QUARANTINE, phone: ALLOW_PRIVATE}) { language }")
    keyed = {"agentId": agent, "actorId": "ana", "content": "Ana is allergic to peanuts"}
    keyed |= {"idempotencyKey": "turn-1", "sessionId": "chat-1"}
    allergy = gateway.ask(key, REMEMBER, input=keyed)["memory"]["id"]
    rich: Json = {"agentId": agent, "actorId": "ana", "content": "Écris à ana@example.com 🙂"}
    rich |= {"tags": ["contact", "fr"], "metadata": {"tier": 2, "path": {"a": [1.5, None]}}}
    rich |= {"observedAt": "2024-02-29T12:00:00.123456Z", "expiresAt": "2999-01-01T00:00:00Z"}
    rich["labels"] = [
        {"category": "PREFERENCE", "confidence": 0.75},
        {"category": "EPISODIC", "confidence": 0.25},
    ]
    gateway.ask(key, REMEMBER, input=rich)
    remember("Call Bo on +1 415 555 2671", actorId="bo")
    hours = remember("The warehouse opens at nine")
    mutate('updateMemory(input: {id: $id, content: "The warehouse opens at ten"}) { id }', id=hours)
    plan = remember("Bo is on the starter plan", actorId="bo")
    newer = '{agentId: $agent, content: "Bo has moved up to the team plan"}'
    mutate(f"supersede(id: $id, input: {newer}) {{ duplicate }}", id=plan, agent=agent)
    edge = "{sourceId: $source, targetId: $target, kind: DERIVED_FROM}"
    mutate(f"relate(input: {edge}) {{ kind }}", source=allergy, target=hours)
    mutate("feedback(input: {memoryId: $id, helpful: true}) { id }", id=hours)
    for city in ["Lisbon", "Berlin"]:
        remember(f"Ana lives in {city}", actorId="ana")
    for use in ["Refunds go to", "Invoices are paid from"]:
        remember(f"{use} DE89 3704 0044 0532 0130 00")
    held = gateway.ask(key, "{ quarantinedMemories { nodes { id } } }")["nodes"]
    mutate("releaseMemory(id: $id) { id }", id=held[0]["id"])
    remember("Cy asked to be forgotten", actorId="cy")
    mutate('eraseActor(actorId: "cy") { id }')

    gateway.keep(key, REMEMBER, input=keyed)
    gateway.keep(key, REMEMBER, "CONFLICT", input=keyed | {"content": "Another write"})
    gateway.keep(key, REMEMBER, input=rich)
    return agent


def credentials(gateway: Gateway, key: str, org: str, agent: str) -> str:
    """Makes keys of every kind, and returns one that is bound to an end user."""
    create = (
        "mutation($input: CreateApiKeyInput!) { createApiKey(input: $input) { secret key { id } } }"
    )
    asked = {"name": "reader", "scopes": ["memory:read"]}
    bound = gateway.ask(key, create, input=asked | {"agentId": agent, "actorId": "ana"})
    far = gateway.ask(key, create, input=asked | {"allowedCidrs": ["192.0.2.0/24"]})
    rotated = gateway.ask(key, create, input=asked)
    rotate = "mutation($id: ID!) { rotateApiKey(id: $id, graceSeconds: 0) { secret } }"
    successor = gateway.ask(key, rotate, id=rotated["key"]["id"])
    revoked = gateway.ask(key, create, input=asked)
    gateway.ask(key, "mutation($id: ID!) { revokeApiKey(id: $id) }", id=revoked["key"]["id"])
    gateway.ask(key, 'mutation { issueToken(input: {scopes: ["memory:read"]}) { expiresAt } }')

    scopes = "org:provision,memory:admin:cross_tenant"
    operator = command("key", "create", "--operator", "first operator", "--scopes", scopes)[
        "apiKey"
    ]
    sign_up = 'mutation { createOrg(input: {name: "second", externalId: "c-2"}) { id } }'
    gateway.keep(operator, sign_up)
    request = '{orgId: $org, scopes: ["memory:read"], reason: "a support ticket"}'
    ask = f"mutation($org: ID!) {{ requestBreakGlass(input: {request}) {{ id }} }}"
    gateway.ask(operator, ask, org=org)
    gateway.keep(
        operator, "{ breakGlassRequests { nodes { id orgId scopes reason requestedBy } } }"
    )

    viewer = "{ viewer { org { id name } scopes agentId actorId } }"
    gateway.keep(bound["secret"], viewer)
    gateway.keep(successor["secret"], viewer)
    gateway.keep(far["secret"], viewer, "IP_NOT_ALLOWED")
    for ended in [rotated, revoked]:
        gateway.keep(ended["secret"], viewer, "UNAUTHENTICATED")
    return str(bound["secret"])


def questions(gateway: Gateway, key: str, bound: str, agent: str) -> None:
    """Records what the org reads back."""
    links = """history { revision content validFrom validUntil } conflicts { id }
        relationships { kind source { id } target { id } }"""
    both = "{statuses: [ACTIVE, SUPERSEDED]}"
    for reader in [key, bound]:
        gateway.keep(reader, f"{{ memories(filter: {both}) {{ nodes {{ {MEMORY} {links} }} }} }}")
    for mode in ["HYBRID", "VECTOR", "TEXT"]:
        for query in ["allergic to peanuts", "when the warehouse opens"]:
            search = "query($input: SearchInput!) { search(input: $input) { memory { id } } }"
            gateway.keep(
                bound, search, input={"agentId": agent, "query": query, "mode": mode, "first": 1}
            )
    after = None
    while True:
        export = "query($after: String) { export(after: $after) { records nextCursor } }"
        gateway.keep(key, export, after=after)
        if not (after := gateway.exchanges[-1]["data"]["export"]["nextCursor"]):
            break
    for fields in [
        "agents { nodes { id name createdAt memoryCount } }",
        "apiKeys { nodes { id name scopes agentId actorId allowedCidrs replacedBy revokedAt } }",
        "conflicts { nodes { id similarity incoming { id } existing { id } } }",
        "quarantinedMemories { nodes { id content categories } }",
        f'erasures(actorId: "cy") {{ nodes {{ {RECEIPT} }} }}',
        "orgPolicy { language pii { email iban phone } }",
        "auditLeaves(count: 10) { position data subtrees chain }",
    ]:
        gateway.keep(key, f"{{ {fields} }}")
    saved = gateway.ask(key, "{ auditCheckpoint { orgId size at root chain publicKey signature } }")
    verify = "query($saved: AuditCheckpointInput) { verifyAuditLog(checkpoint: $saved) { intact } }"
    gateway.keep(key, verify, saved=saved)


def unfinished_work() -> None:
    """Leaves what the background jobs had yet to do, in an org of its own."""
    org = command("org", "create", "third")["id"]
    sql(f"""WITH agent AS (INSERT INTO agents (org_id, name) VALUES ('{org}', 'loader') RETURNING id),
        move AS (INSERT INTO vector_moves (org_id, agent_id) SELECT '{org}', id FROM agent)
        INSERT INTO memories (org_id, agent_id, content)
        SELECT '{org}', id, 'Loaded by direct SQL' FROM agent""")


def main() -> None:
    subprocess.check_call([BINARY, "migrate"], env=ENVIRONMENT, stdout=sys.stderr)
    first = command("org", "create", "first")
    gateway = Gateway()
    try:
        agent = memories(gateway, first["apiKey"])
        bound = credentials(gateway, first["apiKey"], first["id"], agent)
        while sql("SELECT count(*) FROM due_work()") != "0":
            time.sleep(0.2)
        questions(gateway, first["apiKey"], bound, agent)
    finally:
        gateway.process.terminate()
        gateway.process.wait()
    unfinished_work()
    tables = sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1").split()
    rows = {
        table: json.loads(sql(f"SELECT coalesce(json_agg(t), '[]') FROM {table} t"))
        for table in tables
    }
    last = max(row["version"] for row in rows.pop("_sqlx_migrations"))
    recording = {"lastMigration": last, "secretKeys": SECRET_KEYS}
    json.dump(recording | {"exchanges": gateway.exchanges, "tables": rows}, sys.stdout, indent=1)
    print()


if __name__ == "__main__":
    main()
