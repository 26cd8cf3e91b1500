"""Import and search: memward over HTTP, and mem0 in this process, on the same Postgres."""

import json
import os
import statistics
import time
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from corpus import Conversation, Model
from gateway import Caller, Gateway, request

SEARCH = "query($i: SearchInput!) { search(input: $i) { score memory { content metadata } } }"
QUESTIONS = 60
"""Of each conversation."""


class GivenVectors:
    """Stands in for mem0's embedder, so that neither side pays for embedding."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def embed(self, text: str, *_: Any, **__: Any) -> list[float]:
        return self.model.vector(text)

    def embed_batch(self, texts: list[str], *_: Any, **__: Any) -> list[list[float]]:
        return [self.model.vector(text) for text in texts]


def open_mem0(gateway: Gateway, model: Model) -> Any:
    os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=str(gateway.folder / "mem0"))
    from mem0 import Memory

    gateway.sql("CREATE DATABASE mem0")
    url = gateway.dev["adminDatabaseUrl"].removesuffix("/memward") + "/mem0"
    # mem0 wants a provider for each, and with infer=False and given vectors it calls neither.
    unused = {
        "provider": "openai",
        "config": {"api_key": "unused", "openai_base_url": gateway.dev["url"]},
    }
    store = {
        "provider": "pgvector",
        "config": {"connection_string": url, "embedding_model_dims": 384},
    }
    peer = Memory.from_config({"vector_store": store, "llm": unused, "embedder": unused})
    peer.embedding_model = GivenVectors(model)
    return peer


@dataclass
class Memward:
    """One conversation's agent. Without a model, the gateway embeds."""

    caller: Caller
    agent: str
    model: Model | None

    def vector(self, text: str) -> dict[str, list[float]]:
        return {"embedding": self.model.vector(text)} if self.model else {}

    def search(self, question: str) -> tuple[list[str], float]:
        """The turns found, and the milliseconds that it took."""
        asked = {"agentId": self.agent, "query": question, **self.vector(question)}
        data, took = self.caller.timed(request(SEARCH, i=asked))
        return [hit["memory"]["metadata"]["turn"] for hit in data["search"]], took

    def write(self, text: str) -> None:
        turn = {"content": text, "sessionId": "later", "metadata": {"turn": ""}}
        self.caller.store(self.agent, [turn | self.vector(text)])


@dataclass
class Mem0:
    """The same for mem0."""

    peer: Any
    user: str

    def search(self, question: str) -> tuple[list[str], float]:
        started = time.perf_counter()
        hits = self.peer.search(question, filters={"user_id": self.user}, top_k=10)["results"]
        took = (time.perf_counter() - started) * 1000
        return [hit["metadata"]["turn"] for hit in hits], took

    def write(self, text: str) -> None:
        self.peer.add(text, user_id=self.user, metadata={"turn": ""}, infer=False)


def against_mem0(
    gateway: Gateway, conversations: list[Conversation], model: Model
) -> dict[str, float]:
    org, peer = gateway.org("searching"), open_mem0(gateway, model)
    turns, importing, adding = sum(len(each.turns) for each in conversations), 0.0, 0.0
    for each in conversations:
        file = gateway.folder / "turns.jsonl"
        file.write_text("".join(json.dumps(turn) + "\n" for turn in each.turns))
        started = time.perf_counter()
        gateway.run("import", str(file), "--agent", each.name, "--url", org.url, "--key", org.key)
        importing += time.perf_counter() - started
    if org.ask("{ stats { memoryCount } }")["stats"]["memoryCount"] != turns:
        raise RuntimeError("the import lost turns")
    for each in conversations:
        started = time.perf_counter()
        for turn in each.turns:
            peer.add(turn["content"], user_id=each.name, metadata=turn["metadata"], infer=False)
        adding += time.perf_counter() - started
    gateway.settle()

    millis: dict[str, list[float]] = defaultdict(list)
    recall: dict[str, list[float]] = defaultdict(list)
    # With no budget for working sets, every search loads its own.
    with gateway.another(MEMWARD_SEARCH_MEMORY_MB="0") as url:
        for each in conversations:
            named = org.ask("query($n: String) { agent(name: $n) { id } }", n=each.name)
            agent, questions = named["agent"]["id"], each.questions[:QUESTIONS]
            millis["onnxruntime"] += [model.timed(question) for question, _ in questions]
            warm, theirs = Memward(org, agent, model), Mem0(peer, each.name)
            sides: dict[str, Memward | Mem0] = {
                "memward": warm,
                "memward built-in": Memward(org, agent, None),
                "memward cold": Memward(Caller(url, org.key), agent, model),
                "mem0": theirs,
                "memward after a write": warm,
                "mem0 after a write": theirs,
            }
            pages = {}
            for name, side in sides.items():
                # The first pass fills caches, and lets mem0's entities get their vectors.
                pages[name] = [side.search(question)[0] for question, _ in questions]
                for number, (question, evidence) in enumerate(questions):
                    if name.endswith("write"):
                        side.write(f"Someone: let me think about point {number} for a moment")
                    hits, took = side.search(question)
                    millis[name].append(took)
                    recall[name].append(len(evidence & set(hits)) / len(evidence))
            if pages["memward"] != pages["memward cold"]:
                raise RuntimeError("a cold search has other answers than a warm one")
    return {
        "import a second, memward": turns / importing,
        "import a second, mem0": turns / adding,
        **{f"median ms, {side}": statistics.median(times) for side, times in millis.items()},
        **{f"recall, {side}": statistics.mean(shares) for side, shares in recall.items()},
    }
