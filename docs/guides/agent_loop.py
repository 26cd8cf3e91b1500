"""An agent loop that remembers for one end user. It needs only the standard library."""

import json
import os
import sys
import time
import urllib.error
import urllib.request
import uuid
from typing import Any

RECALL = "query($input: RecallInput!) { recall(input: $input) { text } }"
ADD = "mutation($input: AddMessagesInput!) { addMessages(input: $input) { results { duplicate } } }"


class MemwardError(Exception):
    """An error that sending the request again will not mend."""


def call(user: str, query: str, variables: dict[str, Any]) -> Any:
    """Runs one operation as `user`, and retries for as long as that may help."""
    request = urllib.request.Request(
        os.environ["MEMWARD_URL"],
        json.dumps({"query": query, "variables": variables}).encode(),
    )
    request.add_header("Content-Type", "application/json")
    request.add_header("Authorization", f"Bearer {os.environ['MEMWARD_KEY']}")
    # http.client sends headers as Latin-1, and memward reads this one as UTF-8.
    request.add_header("Memward-Actor", user.encode().decode("latin-1"))
    for attempt in range(5):
        try:
            response = urllib.request.urlopen(request, timeout=40)
        except urllib.error.HTTPError as refusal:
            response = refusal
        except OSError:
            time.sleep(2**attempt)
            continue
        with response:
            answer = json.load(response)
        # A field can fail while the HTTP status is 200.
        if "errors" not in answer:
            return answer["data"]
        error = answer["errors"][0]
        if error["extensions"]["code"] not in ("RATE_LIMITED", "UNAVAILABLE"):
            raise MemwardError(error["message"])
        time.sleep(int(response.headers.get("Retry-After", 1)) * 2**attempt)
    raise MemwardError("memward did not answer")


def reply(message: str, recalled: str) -> str:
    """This is where you call your model, with `recalled` in its prompt."""
    print(recalled or "(nothing recalled)")
    return "Noted."


def main(agent: str, user: str) -> None:
    """Answers each line of standard input, and then stores the exchange."""
    session = str(uuid.uuid4())
    for turn, message in enumerate(filter(None, map(str.strip, sys.stdin))):
        asked = {"agent": agent, "query": message, "maxTokens": 500}
        answer = reply(message, call(user, RECALL, {"input": asked})["recall"]["text"])
        print(answer, flush=True)
        # The ids are the same for every retry of this exchange, so it is stored once.
        messages = [
            {"role": "USER", "content": message, "id": f"{turn}/user"},
            {"role": "ASSISTANT", "content": answer, "id": f"{turn}/assistant"},
        ]
        call(user, ADD, {"input": {"agent": agent, "sessionId": session, "messages": messages}})


if __name__ == "__main__":
    main(*sys.argv[1:])
