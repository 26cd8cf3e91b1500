"""The calls of an agent's loop, each on a small and a large input."""

import statistics
from typing import Any

from corpus import Conversation, Model
from gateway import Caller, Gateway, request

ADD = "mutation($i: AddMessagesInput!) { addMessages(input: $i) { results { duplicate } } }"
RECALL = "query($i: RecallInput!) { recall(input: $i) { text tokens } }"
PUT = "mutation($i: PutDocumentInput!) { putDocument(input: $i) { passageCount } }"
KEYED = "mutation($i: RememberInput!) { remember(input: $i) { duplicate } }"
FORGET = "mutation($a: ID, $f: MemoryFilter) { forgetMany(agentId: $a, filter: $f) }"


def median(org: Caller, query: str, inputs: list[dict[str, Any]]) -> float:
    return statistics.median(org.timed(request(query, i=each))[1] for each in inputs)


def writes(org: Caller, texts: list[str], model: Model) -> dict[str, float]:
    results = {}
    for size, times in ((2, 50), (100, 5)):
        said = [{"role": "USER", "content": text} for text in texts]
        talks = [{"agent": "chat", "messages": said[n * size :][:size]} for n in range(times)]
        results[f"ms to add {size} messages"] = median(org, ADD, talks)
    keyed = [
        {"agent": "chat", "key": "mood", "content": text, "embedding": model.vector(text)}
        for text in texts[:200]
    ]
    results["ms to write a key, vector given"] = median(org, KEYED, keyed)
    for name, size in (("50 KB", 50_000), ("2 MB", 2_000_000)):
        sections = (f"## Part {n}\n\n{' '.join(texts[n % 2000 :][:8])}\n\n" for n in range(3000))
        text = "".join(sections).encode()[:size].decode(errors="ignore")
        for what, version in (("put", text), ("change", text.replace("Part 7\n", "Part seven\n"))):
            document = {"agent": "library", "name": name, "text": version}
            results[f"ms to {what} a document of {name}"] = median(org, PUT, [document])
    return results


def measure(gateway: Gateway, conversations: list[Conversation], model: Model) -> dict[str, float]:
    org, turns = gateway.org("calls"), [turn for each in conversations for turn in each.turns]
    results = writes(org, [turn["content"] for turn in turns], model)
    questions = [question for question, _ in conversations[0].questions[:100]]
    for size in (500, 10_000):
        agent = org.agent(str(size))
        copies = [
            turns[n % len(turns)] | {"sessionId": f"{n // 20}", "tags": ["all", str(n // 10)]}
            for n in range(size)
        ]
        org.store(agent, copies)
        gateway.settle()
        for budget in (500, 2000, 8000):
            asked = [
                {"agentId": agent, "query": text, "embedding": model.vector(text)}
                | {"maxTokens": budget}
                for text in questions
            ]
            if not all(0 < org.ask(RECALL, i=each)["recall"]["tokens"] <= budget for each in asked):
                raise RuntimeError("a recall is empty, or too long")
            results[f"ms to recall {budget} among {size}"] = median(org, RECALL, asked)
        for tag, count in (("3", 10), ("all", size - 10)):
            data, took = org.timed(request(FORGET, a=agent, f={"tags": [tag]}))
            if data["forgetMany"] != count:
                raise RuntimeError("forgetMany gave the wrong count")
            results[f"ms to forget {count} among {size}"] = took
    return results
