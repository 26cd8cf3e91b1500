"""mem0's client from PyPI, unchanged, against the gateway that mem0.test.js has started."""

import asyncio
import os
import unittest
from typing import Any

from mem0.client.types import AddMemoryOptions, DeleteAllMemoryOptions
from mem0.exceptions import MemoryNotFoundError, ValidationError

from mem0 import AsyncMemoryClient, MemoryClient

KEY, HOST = os.environ["MEMWARD_KEY"], os.environ["MEMWARD_ORIGIN"]
client = MemoryClient(api_key=KEY, host=HOST)


def add(text: str, **arguments: Any) -> str:
    return str(client.add(text, **arguments)["results"][0]["id"])


def listed(**filters: Any) -> list[str]:
    return [row["memory"] for row in client.get_all(filters=filters)["results"]]


class Client(unittest.TestCase):
    def test_a_wrong_key_is_refused_at_once(self) -> None:
        with self.assertRaisesRegex(ValueError, "key"):
            MemoryClient(api_key="m0-wrong", host=HOST)

    def test_a_memory_from_add_to_delete(self) -> None:
        added = client.add("I am vegetarian", user_id="py-1", metadata={"from": "chat"})
        self.assertIn("no facts are being extracted", added["message"])
        memory = added["results"][0]["id"]
        event = client.client.get(f"/v1/event/{added['event_id']}/").json()
        self.assertEqual((event["status"], event["results"]), ("SUCCEEDED", added["results"]))
        hit = client.search("What do I eat?", filters={"user_id": "py-1", "agent_id": "default"})
        self.assertEqual(hit["results"][0]["metadata"], {"from": "chat"})
        client.update(memory, text="I am vegan", expiration_date="2999-01-31")
        self.assertEqual(client.get(memory)["expiration_date"], "2999-01-31")
        self.assertIsNone(client.update(memory, expiration_date=None)["expiration_date"])
        self.assertEqual(
            [
                (one["event"], one["old_memory"], one["new_memory"])
                for one in client.history(memory)
            ],
            [("ADD", None, "I am vegetarian"), ("UPDATE", "I am vegetarian", "I am vegan")],
        )
        self.assertEqual(client.feedback(memory, "positive")["feedback"], "POSITIVE")
        client.delete(memory, delete_linked=True)
        with self.assertRaises(MemoryNotFoundError):
            client.get(memory)

    def test_pages_filters_and_batches(self) -> None:
        ids = [
            add(f"Note {n}", user_id="py-2", metadata={"n": n}, timestamp=86400 * n)
            for n in range(3)
        ]
        page = client.get_all(filters={"user_id": "py-2"}, page=2, page_size=2)
        self.assertEqual((page["count"], page["next"], page["results"][0]["id"]), (3, None, ids[0]))
        either = [{"metadata": {"n": 0}}, {"created_at": {"gte": "1970-01-03"}}]
        self.assertEqual(listed(AND=[{"user_id": "py-2"}, {"OR": either}]), ["Note 2", "Note 0"])
        client.batch_update([{"memory_id": ids[0], "text": "First"}])
        client.batch_delete([{"memory_id": one} for one in ids[1:]])
        self.assertEqual(listed(user_id="py-2"), ["First"])

    def test_typed_options(self) -> None:
        for run in ("a", "b"):
            client.add(run, AddMemoryOptions(filters={"user_id": "py-3", "run_id": run}))
        client.delete_all(DeleteAllMemoryOptions(filters={"user_id": "py-3", "run_id": "a"}))
        self.assertEqual(listed(user_id="py-3"), ["b"])
        client.delete_all(user_id="py-3")
        self.assertEqual(listed(user_id="py-3"), [])

    def test_entities(self) -> None:
        add("Hello", user_id="py/4", agent_id="py-agent", run_id="py-run")
        add("Again", user_id="py/4")
        names = {(one["type"], one["name"]) for one in client.users()["results"]}
        self.assertLessEqual({("user", "py/4"), ("agent", "py-agent")}, names)
        client.delete_users(run_id="py-run")
        self.assertEqual(listed(user_id="py/4"), ["Again"])
        client.delete_users(user_id="py/4")
        client.delete_users(agent_id="py-agent")
        self.assertNotIn("py/4", str(client.users()))
        self.assertNotIn("py-agent", str(client.users()))

    def test_refusals_name_their_cause(self) -> None:
        with self.assertRaisesRegex(ValidationError, "give a user_id"):
            client.delete_all(user_id=None)
        with self.assertRaisesRegex(ValidationError, "custom_instructions: not supported"):
            client.add("Hello", user_id="py-5", custom_instructions="Be brief")
        with self.assertRaisesRegex(ValidationError, "orgs: not supported"):
            client.project.get()

    def test_the_async_client(self) -> None:
        async def talk() -> Any:
            async with AsyncMemoryClient(api_key=KEY, host=HOST) as other:
                await other.add("I keep bees", user_id="py-6")
                return await other.search("bees", filters={"user_id": "py-6"}, top_k=1)

        self.assertEqual(asyncio.run(talk())["results"][0]["memory"], "I keep bees")


if __name__ == "__main__":
    unittest.main()
