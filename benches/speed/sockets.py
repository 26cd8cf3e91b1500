"""Subscribers under writes, and what idle sockets and idle orgs cost."""

import contextlib
import json
import selectors
import socket
import statistics
import time
from collections.abc import Iterator
from itertools import count, islice
from urllib.parse import urlsplit

from chat import WRITE
from corpus import Conversation
from gateway import Caller, Gateway, request
from load import writing

EVENTS = "subscription { memoryEvents { kind memory { id content agent { name } } } }"
UPGRADE = b"""GET /graphql HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r
Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Protocol: graphql-transport-ws\r\n\r\n"""
WRITES = 50
# Each has 20 memories that expire tomorrow.
IDLE_ORGS = """SET app.writer = 'gateway'; CREATE TEMP TABLE idle AS SELECT uuidv7() AS org_id FROM generate_series(1, 5000);
    INSERT INTO orgs (org_id, name) SELECT org_id, 'idle' FROM idle;
    INSERT INTO agents (org_id, id, name) SELECT org_id, org_id, 'agent' FROM idle;
    INSERT INTO memories (org_id, agent_id, content, expires_at)
        SELECT org_id, org_id, 'note', now() + '1 day' FROM idle, generate_series(1, 20)"""


def subscribe(caller: Caller) -> socket.socket:
    """A WebSocket library in Python would take more of the processors than the gateway does."""
    address = urlsplit(caller.url)
    link = socket.create_connection((address.hostname, address.port or 80), timeout=30)

    def frame(kind: str, **more: object) -> bytes:
        text = json.dumps({"type": kind, **more}).encode().ljust(126)
        return b"\x81\xfe" + len(text).to_bytes(2, "big") + bytes(4) + text

    for sent, awaited in (
        (UPGRADE, b"\r\n\r\n"),
        (frame("connection_init", payload=caller.headers), b"connection_ack"),
        (frame("subscribe", id="1", payload={"query": EVENTS}) + frame("ping"), b"pong"),
    ):
        link.sendall(sent)
        if awaited not in (answer := link.recv(4096)):
            raise RuntimeError(answer)
    return link


@contextlib.contextmanager
def subscribed(callers: list[Caller]) -> Iterator[list[socket.socket]]:
    with contextlib.ExitStack() as links:
        yield [links.enter_context(subscribe(caller)) for caller in callers]


def hear(links: list[socket.socket], wanted: int) -> int:
    """Reads until this many events have come, or none for five seconds. Returns how many did."""
    heard, last = 0, time.monotonic()
    with selectors.DefaultSelector() as ready:
        for link in links:
            ready.register(link, selectors.EVENT_READ, link)
        while heard < wanted and time.monotonic() - last < 5:
            for key, _ in ready.select(1):
                if not (data := key.data.recv(1 << 16)):
                    ready.unregister(key.data)
                heard += (new := data.count(b'"kind":"CREATED"'))
                last = time.monotonic() if new else last
    return heard


def measure(gateway: Gateway, talk: Conversation) -> dict[str, float]:
    org, results = gateway.org("sockets"), {}
    agent, numbers = org.agent("agent"), count()
    users = [Caller(org.url, org.key, actor=f"user {number}") for number in range(2000)]
    # Each has its subscribers, whose the memories are, and how many of the subscribers see one.
    loads: dict[str, tuple[list[Caller], dict[str, object], int]] = {
        "no subscribers": ([], {"shared": True}, 0),
        "1,000 of the org": ([org] * 1000, {"shared": True}, 1000),
        "1,000 users, private": (users[:1000], {"actorId": "user 7"}, 1),
        "1,000 users, shared": (users[:1000], {"shared": True}, 1000),
    }
    for name, (callers, whose, seen_by) in loads.items():
        new = (
            talk.turns[n % 400] | whose | {"agentId": agent, "sessionId": str(n)}
            for n in islice(numbers, WRITES)
        )
        with (
            subscribed(callers) as links,
            writing(org, (request(WRITE, i=each) for each in new), 5) as millis,
        ):
            started = time.monotonic()
            results[f"events missed, {name}"] = float(
                WRITES * seen_by - hear(links, WRITES * seen_by)
            )
            time.sleep(max(0, started + WRITES / 5 - time.monotonic()))
        results[f"ms a write, {name}"] = statistics.median(millis)

    def idle() -> float:
        time.sleep(3)
        before = sum(gateway.processor_seconds())
        time.sleep(20)
        return (sum(gateway.processor_seconds()) - before) * 100 / 20

    results["% of a core, nothing"] = idle()
    others = [gateway.org("idle") for _ in range(200)]
    with subscribed(users[:1800] + others) as links:
        results["% of a core, 2,000 sockets"] = idle()
        (key,) = others[-1].ask("{ apiKeys { nodes { id } } }")["apiKeys"]["nodes"]
        others[-1].ask("mutation($id: ID!) { revokeApiKey(id: $id) }", id=key["id"])
        started = time.monotonic()
        while b"UNAUTHENTICATED" not in (data := links[-1].recv(4096)):
            if not data:
                raise RuntimeError("the socket closed without saying why")
        results["seconds to close on a revocation"] = time.monotonic() - started
    gateway.sql(IDLE_ORGS)
    while gateway.sql("SELECT 1 FROM due_work() LIMIT 1"):
        time.sleep(1)
    gateway.settle()
    return results | {"% of a core, 5,000 orgs": idle()}
