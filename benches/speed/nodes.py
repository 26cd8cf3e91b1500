"""The same orgs and calls on one Postgres, and on Citus with more and more workers."""

import contextlib
import json
import statistics
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import psycopg
from chat import SEARCH, WRITE
from corpus import Conversation, Model
from gateway import Caller, Gateway, postgres_seconds, request

ORGS, TURNS, ROUNDS, CLIENTS = 128, 100, 5, 8
PAGE = "query($a: ID) { memories(agentId: $a, first: 20) { nodes { content tags metadata } } }"
BYTES = """SELECT nodeport, sum(shard_size)::float8 FROM citus_shards
    WHERE citus_table_type = 'distributed' GROUP BY 1"""


def sql(url: str, statement: str) -> list[tuple[Any, ...]]:
    with psycopg.connect(url, autocommit=True) as admin:
        cursor = admin.execute(statement.encode())
        return cursor.fetchall() if cursor.description else []


@contextlib.contextmanager
def database(gateway: Gateway, servers: list[str]) -> Iterator[str]:
    """The superuser's URL of a new database, distributed if there is more than one server."""
    name = f"bench_{uuid.uuid4().hex}"
    urls = [urlsplit(server)._replace(path=name).geturl() for server in servers]
    for server, url in zip(servers, urls, strict=True):
        sql(server, f"CREATE DATABASE {name}")
        sql(url, "CREATE EXTENSION citus" if servers[1:] else "")
    try:
        for nth, node in enumerate(map(urlsplit, urls if servers[1:] else [])):
            add = "citus_add_node" if nth else "citus_set_coordinator_host"
            sql(urls[0], f"SELECT {add}('{node.hostname}', {node.port})")
        logins = ["--admin-database-url", urls[0], "--database-url", as_gateway(urls[0])]
        gateway.run("migrate", *logins, *(["--distribute"] if servers[1:] else []))
        yield urls[0]
    finally:
        for server in servers:
            sql(server, f"DROP DATABASE {name} WITH (FORCE)")


def as_gateway(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=f"bench:bench@{parts.hostname}:{parts.port}").geturl()


def calls(org: Caller, agent: str, talk: Conversation, model: Model, nth: int) -> dict[str, float]:
    """A write, and then reads that must show it. Gives the milliseconds of each."""
    turn, question = talk.turns[TURNS + nth], talk.questions[nth][0]
    asked = {"agentId": agent, "query": question, "embedding": model.vector(question)}
    bodies = {
        "write": request(WRITE, i=turn | {"agentId": agent}),
        "page after a write": request(PAGE, a=agent),
        "page again": request(PAGE, a=agent),
        "search after a write": request(SEARCH, i=asked),
        "search again": request(SEARCH, i=asked),
    }
    answers = {name: org.timed(body) for name, body in bodies.items()}
    if answers["page again"][0]["memories"]["nodes"][0]["content"] != turn["content"]:
        raise RuntimeError("a page lacks the write before it")
    return {name: millis for name, (_, millis) in answers.items()}


def one_size(
    gateway: Gateway, servers: list[str], talk: Conversation, model: Model
) -> dict[str, float]:
    pids = [
        int(sql(url, "SELECT pg_read_file('postmaster.pid')")[0][0].split()[0]) for url in servers
    ]
    with (
        database(gateway, servers) as admin,
        gateway.another(MEMWARD_DATABASE_URL=as_gateway(admin)) as url,
    ):
        orgs = []
        for _ in range(ORGS):
            made = gateway.run(
                "org", "create", "org", "--json", "--database-url", as_gateway(admin)
            )
            org = Caller(url, json.loads(made)["apiKey"])
            orgs.append((org, org.agent("agent")))
            org.store(orgs[-1][1], talk.turns[:TURNS])
        sql(admin, "VACUUM ANALYZE")

        def round_of(nth: int, org: tuple[Caller, str]) -> dict[str, float]:
            return calls(*org, talk, model, nth)

        taken = [round_of(nth, org) for nth in range(ROUNDS) for org in orgs][ORGS:]
        figures = {
            f"{name} ms": statistics.median(each[name] for each in taken) for name in taken[0]
        }

        before = list(map(postgres_seconds, pids))
        with ThreadPoolExecutor(CLIENTS) as clients:
            for nth in range(ROUNDS, 3 * ROUNDS):
                list(clients.map(partial(round_of, nth), orgs))
        used = [postgres_seconds(pid) - then for pid, then in zip(pids, before, strict=True)]
        each = 1000 / (2 * ROUNDS * ORGS * len(taken[0]))
        figures["first server's processor ms a call"] = used[0] * each
        if servers[1:]:
            figures["workers' processor ms a call"] = sum(used[1:]) * each
            sizes = dict(sql(admin, BYTES))
            for nth, worker in enumerate(servers[1:], 1):
                size = sizes[urlsplit(worker).port]
                figures[f"worker {nth}, % of the work"] = 100 * used[nth] / sum(used[1:])
                figures[f"worker {nth}, % of the data"] = 100 * size / sum(sizes.values())
        return figures


def measure(
    gateway: Gateway, servers: list[str], talk: Conversation, model: Model
) -> dict[str, float]:
    """`servers` are superusers' URLs on this machine: the coordinator, and then the workers."""
    return {
        f"{workers} workers: {name}": value
        for workers in (0, 1, 2, 4)
        if workers < len(servers)
        for name, value in one_size(gateway, servers[: workers + 1], talk, model).items()
    }
