"""Every root field's time and Postgres buffers, for an end user alone and among 200 and 2,000 others."""

import json
import statistics
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psycopg
from corpus import Conversation
from fields import ORG, OWN, Case
from gateway import Caller, Gateway, dev, request

OTHERS = {"alone": 0, "usual": 200, "large": 2000}
TIMES = 5
BUFFERS = """SELECT coalesce(sum(shared_blks_hit + shared_blks_read), 0) FROM pg_stat_statements
    WHERE userid = 'app_user'::regrole AND query !~ 'due_work|FROM nodes'"""
COPIED = (
    "session_id, observed_at, term_count, terms, frequencies, embedding, content, tags, metadata"
)
# Each user gets 25 memories with their audit entries, and one of everything else that a user can have.
CROWD = f"""SET app.writer = 'gateway';
    CREATE TEMP TABLE new AS SELECT uuidv7() AS id, 'user ' || u AS actor_id, n, {COPIED}
    FROM generate_series({{first}}, {{last}}) u, LATERAL (
        SELECT row_number() OVER () AS n, * FROM memories WHERE agent_id = '{{source}}' LIMIT 25) m;
    INSERT INTO memories (org_id, agent_id, id, actor_id, status, {COPIED}) SELECT '{{org}}', '{{agent}}', id, actor_id,
        CASE n WHEN 3 THEN 'quarantined' ELSE 'active' END, {COPIED} FROM new;
    INSERT INTO audit_entries (org_id, id, action, agent_id, subjects, detail)
        SELECT '{{org}}', uuidv7(), 'memory.remember', '{{agent}}', ARRAY[id], '{{{{}}}}' FROM new;
    INSERT INTO escalations (org_id, id, agent_id, incoming_id, existing_id, similarity)
        SELECT '{{org}}', uuidv7(), '{{agent}}', a.id, b.id, 1 FROM new a JOIN new b USING (actor_id) WHERE (a.n, b.n) = (1, 2);
    INSERT INTO extractions (org_id, id, agent_id, actor_id, turns, status, due_at)
        SELECT '{{org}}', uuidv7(), '{{agent}}', actor_id, ARRAY[id], 'done', now() + '9 days' FROM new WHERE n = 1;
    INSERT INTO api_keys (org_id, id, name, secret_hash, secret_hint, scopes, actor_id)
        SELECT '{{org}}', uuidv7(), 'key', '', 0, '{{{{}}}}', actor_id FROM new WHERE n = 1"""


class Bench:
    """An agent with 100 shared memories, and an end user with five. What they hold is rare among the others'."""

    def __init__(self, gateway: Gateway, talk: Conversation) -> None:
        self.gateway, self.org, self.talk = gateway, gateway.org("costs"), talk
        self.agent, self.source = self.org.agent("agent"), self.org.agent("source")
        self.org.store(self.source, talk.turns[:25])
        self.org.store(self.agent, [turn | {"shared": True} for turn in talk.turns[100:200]])
        self.user = Caller(self.org.url, self.org.key, actor="ana")
        rare = {"tags": ["rare"], "category": "PROCEDURAL", "metadata": {"rare": True}}
        own = [turn | rare | {"observedAt": "2001-01-01"} for turn in talk.turns[200:205]]
        self.user.store(self.agent, own)
        first = self.user.ask("{ memories(first: 1) { nodes { id createdAt } } }")["memories"]
        self.memory, self.then = first["nodes"][0]["id"], first["nodes"][0]["createdAt"]
        self.callers = {"user": self.user, "org": self.org} | {
            person: self.operator(person) for person in ("asker", "approver")
        }
        self.admin = psycopg.connect(gateway.dev["adminDatabaseUrl"], autocommit=True)

    def operator(self, person: str) -> Caller:
        scopes = "memory:admin:cross_tenant,breakglass:approve,org:provision"
        made = self.gateway.run("key", "create", "--operator", person, "--scopes", scopes, "--json")
        return Caller(self.org.url, json.loads(made)["apiKey"])

    def made(self, caller: str, field: str, path: str = "id") -> Any:
        """What a mutation gives at a path such as `key id`."""
        selection = path.replace(" ", " { ") + " }" * path.count(" ")
        found = self.callers[caller].ask(
            self.fill(f"mutation {{ it: {field} {{ {selection} }} }}")
        )["it"]
        for name in path.split():
            found = found[name]
        return found

    def fill(self, query: str) -> str:
        """Gives each `$name` a value. Those that a call uses up are made anew."""

        def memory() -> Any:
            new = "remember(input: {agentId: $agent, content: $new, embedding: $vector})"
            return self.made("user", new, "memory id")

        def held() -> Any:
            hold = f"UPDATE memories SET status = 'quarantined' WHERE org_id = '{self.org.org}' AND id = '{memory()}'"
            return str(self.gateway.sql(hold + " RETURNING id")[0][0])

        def conflict() -> Any:
            row = f"'{self.org.org}', uuidv7(), '{self.agent}', '{memory()}', '{memory()}', 1"
            return str(
                self.gateway.sql(f"INSERT INTO escalations VALUES ({row}) RETURNING id")[0][0]
            )

        def extraction() -> Any:
            row = f"'{self.org.org}', uuidv7(), '{self.agent}', 'ana', '{{}}', '{{}}', 'failed', NULL, 5, now() + '9 days'"
            return str(
                self.gateway.sql(f"INSERT INTO extractions VALUES ({row}) RETURNING id")[0][0]
            )

        def asked(org: str = "$org") -> Any:
            scopes = '["memory:erase", "org:manage"]'
            return self.made(
                "asker",
                f'requestBreakGlass(input: {{orgId: {org}, scopes: {scopes}, reason: "timing"}})',
            )

        def approved(org: str = "$org") -> Any:
            return self.made("approver", f'approveBreakGlass(id: "{asked(org)}")')

        def doomed() -> Any:
            grant = approved(json.dumps(self.gateway.org("doomed").org))
            self.callers["grant"] = Caller(
                self.org.url, self.made("asker", f'redeemBreakGlass(id: "{grant}")', "secret")
            )
            return "doomed"

        values: dict[str, Callable[[], Any]] = {
            "agent": lambda: self.agent,
            "org": lambda: self.org.org,
            "memory": lambda: self.memory,
            "then": lambda: self.then,
            "vector": lambda: self.talk.turns[0]["embedding"],
            "new": lambda: f"Note {uuid.uuid4().hex[:8]}x",
            "fresh": memory,
            "held": held,
            "conflict": conflict,
            "extraction": extraction,
            "asked": asked,
            "approved": approved,
            "doomed": doomed,
            "spare": lambda: self.made("org", "createAgent(input: {name: $new})"),
            "key": lambda: self.made(
                "user",
                'createApiKey(input: {name: "key", scopes: ["memory:read"], actorId: "ana"})',
                "key id",
            ),
            "document": lambda: self.made(
                "user", 'putDocument(input: {agentId: $agent, name: $new, text: "A line."})'
            ),
        }
        for name, value in values.items():
            while f"${name}" in query:
                query = query.replace(f"${name}", json.dumps(value()), 1)
        return query

    def measure(self, case: Case) -> tuple[float, float]:
        """The median milliseconds and buffers. Background work that overlaps a call counts too."""
        taken = []
        for _ in range(1 + TIMES):
            body = request(self.fill(case.query))
            self.admin.execute("SELECT pg_stat_statements_reset()")
            millis = self.callers[case.caller].timed(body)[1]
            taken.append((millis, float(self.admin.execute(BUFFERS).fetchall()[0][0])))
        millis_each, buffers_each = zip(*taken[1:], strict=True)
        return statistics.median(millis_each), statistics.median(buffers_each)

    def tidy(self) -> None:
        """Takes away what the cases have added, so that each size starts the same."""
        self.gateway.sql(f"""DELETE FROM memories WHERE actor_id = 'ana' AND created_at > '{self.then}';
            DELETE FROM extractions WHERE actor_id = 'ana'; DELETE FROM api_keys WHERE actor_id = 'ana';
            DELETE FROM agents WHERE name LIKE 'Note %' OR name = 'default'""")
        time.sleep(1)
        self.gateway.settle()


def measure(binary: Path, folder: Path, talk: Conversation) -> dict[str, float]:
    with dev(binary, folder) as gateway:
        gateway.sql("ALTER SYSTEM SET shared_preload_libraries = pg_stat_statements")
    with dev(binary, folder) as gateway:
        gateway.sql("CREATE EXTENSION pg_stat_statements")
        bench, cases, first = Bench(gateway, talk), OWN + ORG, 1
        roots = bench.org.ask(
            "{ __schema { queryType { fields { name } } mutationType { fields { name } } } }"
        )
        fields = {field["name"] for root in roots["__schema"].values() for field in root["fields"]}
        if untimed := fields - {case.name.split()[0] for case in cases}:
            raise RuntimeError(f"fields.py has no case for {untimed}")
        table: dict[Case, list[tuple[float, float]]] = {case: [] for case in cases}
        for last in OTHERS.values():
            names = {"org": bench.org.org, "agent": bench.agent, "source": bench.source}
            gateway.sql(CROWD.format(first=first, last=last, **names))
            first = last + 1
            for case in cases:
                if case is cases[0] or case is ORG[0]:
                    bench.tidy()
                table[case].append(bench.measure(case))
        for case, row in table.items():
            cells = "".join(f"{millis:9.2f} ms{buffers:8.0f}" for millis, buffers in row)
            print(f"{case.caller:9}{case.name:34}{cells}")
        growth = [
            row[-1][1] / row[0][1]
            for case, row in table.items()
            if case.caller == "user" and row[0][1]
        ]
        return {
            "an end user's buffers, median growth": statistics.median(growth),
            "the worst": max(growth),
        } | under_a_backup(bench)


def under_a_backup(bench: Bench) -> dict[str, float]:
    """Small reads, after 5,000 changes that an open snapshot keeps Postgres from clearing away."""
    cases = [case for case in OWN + ORG if case.name in ("search", "agent with its count")]
    bench.tidy()
    results = {f"buffers, {case.caller} {case.name}": bench.measure(case)[1] for case in cases}
    with psycopg.connect(bench.gateway.dev["adminDatabaseUrl"]) as backup:
        backup.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT FROM orgs")
        for number in range(2500):
            whom = "shared: true" if number % 2 else 'actorId: "ana"'
            passing = bench.made(
                "org",
                f"remember(input: {{agentId: $agent, {whom}, content: $new, embedding: $vector}})",
                "memory id",
            )
            bench.org.ask(f'mutation {{ forget(id: "{passing}") }}')
        time.sleep(1)
        return results | {
            f"the same in a backup, {case.caller} {case.name}": bench.measure(case)[1]
            for case in cases
        }
