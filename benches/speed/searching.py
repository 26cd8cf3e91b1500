"""Import and search: memward over HTTP, and mem0 in this process, on the same Postgres."""

import json
import os
import statistics
import time
from typing import Any

from corpus import Conversation, Model
from gateway import Gateway, request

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

    millis: dict[str, list[float]] = {
        "memward": [],
        "memward built-in": [],
        "mem0": [],
        "onnxruntime": [],
    }
    recall: dict[str, list[float]] = {"memward": [], "memward built-in": [], "mem0": []}
    for each in conversations:
        agent = org.ask("query($n: String) { agent(name: $n) { id } }", n=each.name)["agent"]["id"]
        questions = each.questions[:QUESTIONS]
        millis["onnxruntime"] += [model.timed(question) for question, _ in questions]
        for side in recall:
            # The first pass fills caches, and lets mem0's entities get their vectors.
            for is_counted in (False, True):
                for question, evidence in questions:
                    if side == "mem0":
                        started = time.perf_counter()
                        hits = peer.search(question, filters={"user_id": each.name}, top_k=10)[
                            "results"
                        ]
                        took = (time.perf_counter() - started) * 1000
                    else:
                        given = {"embedding": model.vector(question)} if side == "memward" else {}
                        data, took = org.timed(
                            request(SEARCH, i={"agentId": agent, "query": question, **given})
                        )
                        hits = [hit["memory"] for hit in data["search"]]
                    if is_counted:
                        millis[side].append(took)
                        recall[side].append(
                            len(evidence & {hit["metadata"]["turn"] for hit in hits})
                            / len(evidence)
                        )
    return {
        "import a second, memward": turns / importing,
        "import a second, mem0": turns / adding,
        **{f"median ms, {side}": statistics.median(times) for side, times in millis.items()},
        **{f"recall, {side}": statistics.mean(shares) for side, shares in recall.items()},
    }
