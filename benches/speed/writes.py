"""Single writes from 16 clients, and the same calls through each face."""

import json
import statistics
from functools import partial
from typing import Any

from chat import WRITE
from corpus import Conversation
from gateway import Caller, Gateway, request
from load import in_turns, rate

SECONDS = 5


def single(gateways: dict[str, Gateway], talk: Conversation) -> dict[str, float]:
    """Each write is a new turn of LoCoMo's, with its tags and metadata, for one of 100 end users."""
    results: dict[str, float] = {}
    used = {}

    def round_of(name: str, gateway: Gateway, org: Caller, bodies: list[bytes]) -> float:
        before = gateway.processor_seconds()
        writes = rate(org, bodies, SECONDS, '"duplicate":false')
        gateway.settle()
        for part, then, now in zip(
            ("gateway", "Postgres"), before, gateway.processor_seconds(), strict=True
        ):
            used[f"{part} ms each, {name}"] = (now - then) * 1000 / (writes * SECONDS)
        return writes

    for kind, left_out in (("vector given", ""), ("built-in", "embedding")):
        sides = {}
        for version, gateway in gateways.items():
            org, name = gateway.org(kind), f"{kind}, {version}"
            agent, bodies = org.agent("agent"), []
            for number, turn in enumerate(talk.turns):
                new = {
                    "agentId": agent,
                    "actorId": f"user {number % 100}",
                    "content": f"{turn['content']} @N@",
                }
                bodies.append(
                    request(WRITE, i={k: v for k, v in (turn | new).items() if k != left_out})
                )
            sides[f"a second, {name}"] = partial(round_of, name, gateway, org, bodies)
        results |= in_turns(dict(sides))
    return results | used


def faces(gateway: Gateway, talk: Conversation) -> dict[str, float]:
    """An end user's calls, one at a time and in turn, each face returning the same fields."""
    org = gateway.org("faces")
    origin = org.url.removesuffix("/graphql")
    graphql, mcp = (Caller(origin + path, org.key, actor="ana") for path in ("/graphql", "/mcp"))
    graphql.store(org.agent("agent"), talk.turns)
    mcp.headers |= {
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": "2025-11-25",
    }
    add, search, listing = (
        Caller(f"{origin}/v3/memories/{path}", org.key) for path in ("add/", "search/", "")
    )

    def tool(name: str, **arguments: Any) -> tuple[Caller, bytes]:
        call = {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": name, "arguments": arguments},
        }
        return mcp, json.dumps(call).encode()

    def ours(operation: str, **variables: Any) -> tuple[Caller, bytes]:
        return graphql, request(operation, **variables)

    row = "id content actorId agent { name } sessionId role metadata category observedAt updatedAt expiresAt"
    find = "query($q: String) { search(input: {query: $q}) { score memory { %s } } }"
    ana = {"user_id": "ana"}
    millis: dict[str, list[float]] = {}
    for number, (text, _) in enumerate(talk.questions * 2):
        said = [{"role": "user", "content": text}]
        pairs = {
            "MCP recall": (
                tool("recall", query=text),
                ours("query($q: String) { recall(input: {query: $q}) { text } }", q=text),
            ),
            "MCP search": (
                tool("search", query=text),
                ours(find % "id content observedAt category tags role actorId", q=text),
            ),
            "MCP remember": (
                tool("remember", content=f"{text} {number}"),
                ours(WRITE, i={"content": f"{number} {text}"}),
            ),
            "mem0 search": (
                (search, json.dumps({"query": text, "filters": ana}).encode()),
                ours(find % row, q=text),
            ),
            "mem0 get_all": (
                (listing, json.dumps({"filters": ana}).encode()),
                ours(
                    f'{{ memories(first: 100, filter: {{actorId: "ana"}}) {{ totalCount nodes {{ {row} }} }} }}'
                ),
            ),
            "mem0 add": (
                (add, json.dumps({"messages": said} | ana).encode()),
                ours(
                    "mutation($c: String!) { addMessages(input: {messages: [{role: USER, content: $c}]}) { results { memory { id content } } } }",
                    c=text,
                ),
            ),
        }
        # The first of a pair may pay for a new query's vector or an earlier write, so they take turns.
        for name, pair in pairs.items():
            for side in (number % 2, 1 - number % 2):
                answer, took = pair[side][0].post(pair[side][1])
                if any(
                    sign in answer
                    for sign in (b'"errors"', b'"isError":true', b'"detail"', b'"error"')
                ):
                    raise RuntimeError(answer)
                millis.setdefault(f"ms, {name}{', by GraphQL' * side}", []).append(took)
    # Each is then a mixture, whose median would fall on either part.
    return {name: statistics.mean(sorted(each)[:-10]) for name, each in millis.items()}
