"""Many end users who write and search at once, and what their memories cost to store."""

import json
import random
import subprocess
from pathlib import Path

from corpus import Conversation, Model
from gateway import Caller, Gateway, request

AGENTS, USERS, TURNS = 10, 1000, 100
"""With this many agents, none is large enough for any version to keep in an index."""
SEARCHES_TO_A_WRITE, SECONDS = 5, 20
SEARCH = "query($i: SearchInput!) { search(input: $i) { score memory { actorId content } } }"
WRITE = "mutation($i: RememberInput!) { remember(input: $i) { duplicate } }"
SIZE = """SELECT sum(pg_total_relation_size(oid))::bigint, (pg_current_wal_lsn() - '0/0')::bigint FROM pg_class
    WHERE relname IN ('memories', 'memory_terms', 'memory_tallies')"""


def fill(org: Caller, conversations: list[Conversation]) -> list[tuple[str, str, Conversation]]:
    """Gives each end user a stretch of some conversation. Returns the user, its agent and that."""
    agents, users = [org.agent(f"agent {number}") for number in range(AGENTS)], []
    for number in range(USERS):
        user, agent = f"user-{number}", agents[number % AGENTS]
        talk = conversations[number % len(conversations)]
        start = number % (len(talk.turns) - TURNS)
        org.store(agent, [turn | {"actorId": user} for turn in talk.turns[start : start + TURNS]])
        users.append((user, agent, talk))
    return users


def script(users: list[tuple[str, str, Conversation]], model: Model, file: Path) -> None:
    """Writes a line for each request, with the users in a seeded order."""
    chance, lines = random.Random(1), []
    for number in range(12 * USERS):
        user, agent, talk = chance.choice(users)
        if number % (SEARCHES_TO_A_WRITE + 1) == 0:
            turn = chance.choice(talk.turns)
            said = {"agentId": agent, "content": f"{turn['content']} @N@", "sessionId": "later"}
            body = request(WRITE, i=said | {"embedding": turn["embedding"]})
        else:
            question = chance.choice(talk.questions)[0]
            asked = {"agentId": agent, "query": question, "embedding": model.vector(question)}
            body = request(SEARCH, i=asked)
        lines.append(f"{user} {body.decode()}\n")
    file.write_text("".join(lines))


def measure(gateway: Gateway, conversations: list[Conversation], model: Model) -> dict[str, float]:
    org = gateway.org("chat")
    gateway.sql("CHECKPOINT")
    before = gateway.sql(SIZE)[0]
    users = fill(org, conversations)
    gateway.settle()
    disk, wal = (now - then for now, then in zip(gateway.sql(SIZE)[0], before, strict=True))
    gateway.sql("CHECKPOINT")

    file, writes = gateway.folder / "requests", 0
    script(users, model, file)
    command = ["wrk", "-t1", "-c16", "--timeout", "40s", "-s", Path(__file__).with_suffix(".lua")]
    # The first run fills caches.
    for run, seconds in enumerate((SECONDS // 2, SECONDS)):
        arguments = [f"-d{seconds}s", org.url, "--", file, org.key, str(run)]
        output = subprocess.run([*command, *arguments], check=True, capture_output=True, text=True)
        result = json.loads(output.stdout.splitlines()[-1])
        writes += result["writes"]
        if result["failed"]:
            raise RuntimeError(f"{result['failed']} answers were wrong or missing")
    if gateway.sql("SELECT count(*) FROM memories WHERE session_id = 'later'")[0][0] < writes:
        raise RuntimeError("an acknowledged write was not there")
    return {
        "searches a second": result["searches"] / SECONDS,
        "bytes of disk a memory": disk / (USERS * TURNS),
        "bytes of WAL a memory": wal / (USERS * TURNS),
    }
