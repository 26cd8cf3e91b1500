"""A page of memories: memward, PostGraphile and the bare SQL; and hydration with and without Redis."""

import os
import re
import shutil
import socket
import subprocess
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

from chat import WRITE
from corpus import CACHE, Conversation
from gateway import Caller, Gateway, free_port, request, running
from load import in_turns, rate, writing

PAGE = "query($a: ID!) { memories(agentId: $a, first: 20) { nodes { id content tags metadata agent { id name } } } }"
PEER_PAGE = """query($o: UUID!, $a: UUID!) {
  memories: allMemories(condition: {orgId: $o, agentId: $a, status: "active"}, orderBy: [CREATED_AT_DESC, ROW_ID_DESC], first: 20) {
    nodes { id: rowId content tags metadata agent: agentByOrgIdAndAgentId { id: rowId name } } } }"""
BARE = """BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
SET LOCAL ROLE app_user;
SELECT set_config('app.current_org_id', '{org}', true), set_config('app.agent_id', '*', true), set_config('app.enforce_actor_isolation', 'off', true);
SELECT m.id, m.content, m.tags, m.metadata, a.id, a.name FROM memories m JOIN agents a ON (a.org_id, a.id) = (m.org_id, m.agent_id)
  WHERE m.org_id = '{org}' AND m.agent_id = '{agent}' AND m.status = 'active' ORDER BY m.created_at DESC, m.id DESC LIMIT 20;
COMMIT;
"""
SECONDS = 5
AGENTS, WRITES_A_SECOND = 10, 20


def against_peers(gateway: Gateway, conversation: Conversation, peers: Path) -> dict[str, float]:
    org = gateway.org("listing")
    agent = org.agent("listed")
    org.store(agent, conversation.turns)
    # memward's own index is partial on a condition that the peers cannot state.
    gateway.sql("CREATE INDEX for_peers ON memories (org_id, agent_id, created_at, id)")
    # PostGraphile would give this function the same field name as the table of agents.
    gateway.sql("COMMENT ON FUNCTION all_agents IS '@name reaches_all_agents'")
    gateway.settle()

    folder, port = peers / "postgraphile", free_port()
    shutil.copytree(Path(__file__).parent / "postgraphile", folder, dirs_exist_ok=True)
    if not (folder / "node_modules").exists():
        subprocess.run(["npm", "install", "--loglevel", "error"], cwd=folder, check=True)
    env = {
        **os.environ,
        "DATABASE_URL": gateway.dev["databaseUrl"],
        "PORT": str(port),
        "NODE_ENV": "production",
        "GRAPHILE_ENV": "production",
    }
    with running(["node", "server.js"], "listening", cwd=folder, env=env):
        sides = {
            "memward": (org, request(PAGE, a=agent)),
            "postgraphile": (
                Caller(f"http://127.0.0.1:{port}/graphql", org.org),
                request(PEER_PAGE, o=org.org, a=agent),
            ),
        }
        ours, theirs = (caller.timed(body)[0] for caller, body in sides.values())
        if ours != theirs or len(ours["memories"]["nodes"]) != 20:
            raise RuntimeError("the two sides give different pages")
        results = in_turns(
            {name: partial(rate, caller, [body], SECONDS) for name, (caller, body) in sides.items()}
        )
        results |= varied(org, sides["postgraphile"][0], conversation)

    script = gateway.folder / "bare.sql"
    script.write_text(BARE.format(org=org.org, agent=agent))
    pgbench = [
        str(next(CACHE.glob("servers-*/*/bin/pgbench"))),
        "-n",
        "-Mprepared",
        "-c16",
        f"-T{SECONDS}",
        f"-f{script}",
    ]
    report = subprocess.run(
        [*pgbench, gateway.dev["databaseUrl"]], check=True, capture_output=True, text=True
    ).stdout
    gateway.sql("DROP INDEX for_peers")
    return {**results, "pgbench": float(re.findall(r"tps = ([\d.]+)", report)[0])}


def varied(org: Caller, peer: Caller, conversation: Conversation) -> dict[str, float]:
    """The first ten pages of each of ten agents, which are all being written to."""
    agents, turns = [org.agent(str(number)) for number in range(AGENTS)], conversation.turns
    ours = PAGE.replace("$a: ID!", "$a: ID!, $c: String").replace("first:", "after: $c, first:")
    theirs = PEER_PAGE.replace("$a: UUID!", "$a: UUID!, $c: Cursor").replace(
        "first:", "after: $c, first:"
    )
    sides: dict[str, Callable[[], float]] = {}
    for agent in agents:
        org.store(agent, turns)
    for name, caller, query in (("memward", org, ours), ("postgraphile", peer, theirs)):
        query, bodies = (
            query.replace("{ nodes", "{ pageInfo { endCursor } nodes").replace(
                "nodes { id: rowId", "pageInfo { endCursor } nodes { id: rowId"
            ),
            [],
        )
        for agent in agents:
            cursor = None
            for _ in range(10):
                bodies.append(
                    request(query, a=agent, c=cursor, **({"o": org.org} if caller is peer else {}))
                )
                cursor = caller.timed(bodies[-1])[0]["memories"]["pageInfo"]["endCursor"]
        sides[f"{name}, varied"] = partial(rate, caller, bodies, SECONDS, '"content"')
    new = (
        turns[n % len(turns)] | {"agentId": agents[n % AGENTS], "sessionId": str(n)}
        for n in count()
    )
    with writing(
        Caller(org.url, org.key), (request(WRITE, i=each) for each in new), WRITES_A_SECOND
    ):
        return in_turns(sides)


def hydration(gateway: Gateway, conversation: Conversation) -> dict[str, float]:
    """Twenty memories by id, from a gateway that has Redis and from one whose Redis never answers."""
    org = gateway.org("hydration")
    agent = org.agent("hydrated")
    org.store(agent, conversation.turns)
    gateway.settle()
    ids = [node["id"] for node in org.ask(PAGE, a=agent)["memories"]["nodes"]]
    body = request(
        "{"
        + " ".join(
            f'm{at}: memory(id: "{id}") {{ content tags metadata }}' for at, id in enumerate(ids)
        )
        + "}"
    )
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        gateway.another(MEMWARD_REDIS_URL=f"redis://127.0.0.1:{silent.getsockname()[1]}") as url,
    ):
        without = Caller(url, org.key)
        if org.timed(body)[0] != without.timed(body)[0]:
            raise RuntimeError("the answers differ without Redis")
        return {
            "with Redis": rate(org, [body], SECONDS),
            "without Redis": rate(without, [body], SECONDS),
        }
