"""What other tenants cost a tenant: by their size, and by their load."""

import contextlib
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from corpus import Conversation, Model
from gateway import Caller, Gateway, request
from listing import PAGE
from load import in_turns, wrk
from searching import SEARCH

DASHBOARD = """{
  total: stats { memoryCount } agents: stats { byAgent { agent { name } count } }
  categories: stats { byCategory { category count } } statuses: stats { byStatus { status count } }
  tags: stats { byTag { tag count } } redactions: stats { byRedaction { category count } }
  days: stats { series(interval: DAY, timeZone: "Europe/Lisbon") { start count } }
  months: stats { series(interval: MONTH) { start count } }
  tagged: stats(filter: {tags: ["session-1"]}) { memoryCount }
  latest: memories { nodes { content agent { name } } } }"""
WRITE = "mutation($i: [RememberInput!]!) { rememberMany(inputs: $i) { memory { id } } }"
COPIED = "session_id, observed_at, created_at, updated_at, hot_rank, term_count, terms, frequencies, embedding, content, tags, metadata"
TALLY = """INSERT INTO memory_tallies (org_id, agent_id, actor_id, active, searchable, terms, stamp)
    SELECT org_id, agent_id, actor, count(*), count(*), sum(term_count), bit_xor(token_hash(cache_token)) FROM memories, unnest(ARRAY[actor_id, '']) actor"""
"""What the triggers would have added for rows that were copied with them off."""


@dataclass
class Tenant:
    """An org with one agent of 1,000 memories."""

    caller: Caller
    agent: str
    page: bytes
    searches: list[bytes]

    @staticmethod
    def new(gateway: Gateway, conversations: list[Conversation], model: Model) -> "Tenant":
        caller = gateway.org("tenant")
        agent = caller.agent("agent")
        caller.store(agent, [turn for each in conversations for turn in each.turns][:1000])
        inputs = [
            {"agentId": agent, "query": text, "embedding": model.vector(text)}
            for text, _ in conversations[0].questions[:100]
        ]
        return Tenant(
            caller, agent, request(PAGE, a=agent), [request(SEARCH, i=each) for each in inputs]
        )

    def enlarge(self, gateway: Gateway) -> None:
        """Gives its org 99,000 more memories."""
        archive, columns = self.caller.agent("archive"), COPIED
        if not gateway.sql(
            "SELECT FROM pg_attribute WHERE attrelid = 'memories'::regclass AND attname = 'terms'"
        ):
            columns = COPIED.replace(" terms, frequencies,", "")
        gateway.sql(f"""SET app.writer = 'gateway'; INSERT INTO memories (org_id, agent_id, {columns})
            SELECT org_id, '{archive}', {columns} FROM memories, generate_series(1, 99) WHERE org_id = '{self.caller.org}';
            DELETE FROM memory_events""")
        gateway.settle()

    def measure(self, bodies: list[bytes]) -> tuple[list[Any], float]:
        """The answers, and the median milliseconds of three more passes."""
        answers = [self.caller.timed(body)[0] for body in bodies]
        return answers, statistics.median(self.caller.timed(body)[1] for body in bodies * 3)


def growth(gateway: Gateway, tenant: Tenant) -> dict[str, float]:
    """Other orgs are copies of the tenant, made by SQL, so they share all its words and vectors."""
    results, answers = {}, []
    for size in (10_000, 1_000_000):
        while (missing := (size - gateway.sql("SELECT count(*) FROM memories")[0][0]) // 1000) > 0:
            own = f"t.org_id = '{tenant.caller.org}'"
            gateway.sql(f"""SET session_replication_role = replica; SET synchronous_commit = off;
                CREATE TEMP TABLE copies AS SELECT uuidv7() AS org_id FROM generate_series(1, {min(missing, 200)});
                INSERT INTO orgs (org_id, name) SELECT org_id, 'copy' FROM copies;
                INSERT INTO agents (org_id, id, name) SELECT org_id, '{tenant.agent}', 'copy' FROM copies;
                INSERT INTO memories (org_id, id, agent_id, {COPIED})
                    SELECT c.org_id, t.id, t.agent_id, {COPIED} FROM copies c, LATERAL (SELECT * FROM memories t WHERE {own} OFFSET 0) t;
                {TALLY} WHERE org_id IN (TABLE copies) GROUP BY 1, 2, 3""")
        gateway.settle()
        gateway.sql("CHECKPOINT")
        pages, results[f"list ms at {size}"] = tenant.measure([tenant.page] * 100)
        hits, results[f"search ms at {size}"] = tenant.measure(tenant.searches)
        answers.append((pages, hits))
    if answers[0] != answers[1]:
        raise RuntimeError("the tenant's answers changed as the database grew")
    return results


def dashboard(tenants: dict[str, tuple[Gateway, Tenant]]) -> dict[str, float]:
    """Ten panels over 100,000 memories: straight after a write, and again with nothing changed."""

    def once(tenant: Tenant, writes: bool) -> float:
        if writes:
            tenant.caller.ask(
                WRITE, i=[{"agentId": tenant.agent, "content": f"Note {time.time()}"}]
            )
        data, millis = tenant.caller.timed(request(DASHBOARD))
        if sum(day["count"] for day in data["days"]["series"]) != data["total"]["memoryCount"]:
            raise RuntimeError("the panels disagree")
        return millis

    for gateway, tenant in tenants.values():
        tenant.enlarge(gateway)
    sides: dict[str, Callable[[], float]] = {}
    for name, (_, tenant) in tenants.items():
        sides[f"ms after a write, {name}"] = partial(once, tenant, True)
        sides[f"ms again, {name}"] = partial(once, tenant, False)
    return in_turns(sides, 7)


def neighbours(gateway: Gateway, quiet: Tenant, loud: Tenant, texts: list[str]) -> dict[str, float]:
    """The quiet tenant asks for a page and a search in turn, while the loud one floods on 64 connections."""
    loud.enlarge(gateway)
    results = {}
    floods = {
        "alone": None,
        "searches": request(
            SEARCH, i={"agentId": loud.agent, "query": "What did they paint in @N@?"}
        ),
        "slow queries": request(DASHBOARD),
        "imports": request(
            WRITE, i=[{"agentId": loud.agent, "content": f"{text} @N@"} for text in texts[:20]]
        ),
    }
    for name, flood in floods.items():
        with wrk(loud.caller, [flood], "", 64, 60) if flood else contextlib.nullcontext():
            time.sleep(1)
            millis: list[float] = []
            until = time.monotonic() + 12
            while time.monotonic() < until:
                millis += [
                    quiet.caller.timed(body)[1]
                    for body in (quiet.page, quiet.searches[len(millis) % 100])
                ]
                time.sleep(0.01)
        results[f"p99 ms, {name}"] = statistics.quantiles(millis, n=100)[98]
    return results


def erasure(gateway: Gateway, quiet: Tenant, source: Tenant) -> dict[str, float]:
    """Erases an end user with 100,000 memories, while the quiet tenant reads pages."""
    org = gateway.org("erased")
    own = f"t.org_id = '{source.caller.org}'"
    for number in range(10):
        agent = org.agent(str(number))
        gateway.sql(f"""SET session_replication_role = replica; SET synchronous_commit = off;
            INSERT INTO memories (org_id, agent_id, actor_id, {COPIED})
                SELECT '{org.org}', '{agent}', 'leaver', {COPIED} FROM generate_series(1, 10), memories t WHERE {own};
            {TALLY} WHERE agent_id = '{agent}' GROUP BY 1, 2, 3""")
    gateway.settle()
    before = [quiet.caller.timed(quiet.page)[1] for _ in range(500)]
    erase = request('mutation { eraseActor(actorId: "leaver") { id } }')
    done = "SELECT memories, extract(epoch FROM cache_cleared_at - started_at) FROM erasures WHERE cache_cleared_at IS NOT NULL"
    during = []
    with ThreadPoolExecutor() as pool:
        # Past the request's deadline the background job carries on, so the receipt is what counts.
        pool.submit(org.post, erase)
        while not (receipt := gateway.sql(done)):
            for _ in range(50):
                during.append(quiet.caller.timed(quiet.page)[1])
                time.sleep(0.01)
    if receipt[0][0] != 100_000:
        raise RuntimeError("the receipt has the wrong count")
    results = {"seconds": float(receipt[0][1])}
    for when, millis in (("before", before), ("during", during)):
        results[f"median ms {when}"] = statistics.median(millis)
        results[f"p99 ms {when}"] = statistics.quantiles(millis, n=100)[98]
    return results


def soak(gateway: Gateway, tenant: Tenant, texts: list[str], minutes: int) -> dict[str, float]:
    """Pages, searches, counts, writes and deletes, with the gateway's resident memory each minute."""
    ask, results, count = tenant.caller.ask, {}, 0
    for minute in range(1, minutes + 1):
        until = time.monotonic() + 60
        while time.monotonic() < until:
            count += 1
            text = f"{texts[count % len(texts)]} ({count})"
            stored = ask(WRITE, i=[{"agentId": tenant.agent, "content": text}])["rememberMany"][0][
                "memory"
            ]
            ask(SEARCH, i={"agentId": tenant.agent, "query": text[:80]})
            ask(f"{{ p{count}: stats {{ byTag {{ tag count }} }} }}")
            for body in (tenant.page, tenant.searches[count % 100]):
                tenant.caller.timed(body)
            if not ask("mutation($id: ID!) { forget(id: $id) }", id=stored["id"])["forget"]:
                raise RuntimeError("an acknowledged write was not there")
        results[f"MB after minute {minute}"] = gateway.resident_megabytes()
    return {**results, "requests": 6 * count}
