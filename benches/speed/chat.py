"""Many end users who write and search at once, and what their memories cost to store."""

import json
import random
import statistics
import subprocess
from pathlib import Path

from corpus import Conversation, Model
from gateway import Caller, Gateway, request

AGENTS, USERS, TURNS = 10, 1000, 100
"""With this many agents, none is large enough for any version to keep in an index."""
SEARCHES_TO_A_WRITE, ROUNDS, SECONDS = 5, 5, 8
SEARCH = "query($i: SearchInput!) { search(input: $i) { score memory { actorId content } } }"
WRITE = "mutation($i: RememberInput!) { remember(input: $i) { duplicate } }"
SCRIPT = str(Path(__file__).with_suffix(".lua"))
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


class Chat:
    """A gateway with its end users' memories stored."""

    def __init__(self, gateway: Gateway, conversations: list[Conversation], model: Model) -> None:
        self.gateway, self.org, self.writes = gateway, gateway.org("chat"), 0
        gateway.sql("CHECKPOINT")
        before = gateway.sql(SIZE)[0]
        users = fill(self.org, conversations)
        gateway.settle()
        sizes = zip(gateway.sql(SIZE)[0], before, strict=True)
        self.disk, self.wal = ((now - then) / (USERS * TURNS) for now, then in sizes)
        gateway.sql("CHECKPOINT")
        script(users, model, gateway.folder / "requests")

    def rate(self) -> float:
        """Searches a second, on 16 connections."""
        flags = f"-t1 -c16 -d{SECONDS}s --timeout 40s -s".split()
        own = [str(self.gateway.folder / "requests"), self.org.key, str(self.writes)]
        command = ["wrk", *flags, SCRIPT, self.org.url, "--", *own]
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        result = json.loads(output.splitlines()[-1])
        self.writes += result["writes"]
        if result["failed"]:
            raise RuntimeError(f"{result['failed']} answers were wrong or missing")
        self.gateway.settle()
        stored = self.gateway.sql("SELECT count(*) FROM memories")[0][0]
        if stored < USERS * TURNS + self.writes:
            raise RuntimeError("an acknowledged write was not there")
        return float(result["searches"] / SECONDS)


def measure(
    gateways: dict[str, Gateway], conversations: list[Conversation], model: Model
) -> dict[str, float]:
    """The gateways take turns. Their first round fills caches."""
    chats = {name: Chat(gateway, conversations, model) for name, gateway in gateways.items()}
    rounds = [{name: chat.rate() for name, chat in chats.items()} for _ in range(ROUNDS + 1)][1:]
    results = {}
    for name, chat in chats.items():
        results[f"searches a second, {name}"] = statistics.median(each[name] for each in rounds)
        results[f"bytes of disk a memory, {name}"] = chat.disk
        results[f"bytes of WAL a memory, {name}"] = chat.wal
    return results
