"""A `memward dev` of the benchmark's own, and callers of it."""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psycopg


class Caller:
    """One key on one kept-alive connection."""

    def __init__(self, url: str, key: str, org: str = "", actor: str = "") -> None:
        self.url, self.key, self.org = url, key, org
        self.headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        self.headers |= {"Memward-Actor": actor} if actor else {}
        self.connection = http.client.HTTPConnection(urlsplit(url).netloc)
        self.used = time.monotonic()

    def post(self, body: bytes) -> tuple[bytes, float]:
        """The answer, and the milliseconds that it took."""
        if time.monotonic() - self.used > 3:
            self.connection.close()
        started = time.perf_counter()
        self.connection.request("POST", urlsplit(self.url).path, body, self.headers)
        answer = self.connection.getresponse().read()
        self.used = time.monotonic()
        return answer, (time.perf_counter() - started) * 1000

    def timed(self, body: bytes) -> tuple[Any, float]:
        """The data of an operation that must succeed, and its milliseconds."""
        answer, millis = self.post(body)
        parsed = json.loads(answer)
        if "errors" in parsed:
            raise RuntimeError(parsed["errors"])
        return parsed["data"], millis

    def ask(self, query: str, **variables: Any) -> Any:
        return self.timed(request(query, **variables))[0]

    def agent(self, name: str) -> str:
        made = self.ask("mutation($n: String!) { createAgent(input: {name: $n}) { id } }", n=name)
        return str(made["createAgent"]["id"])

    def store(self, agent: str, memories: list[dict[str, Any]]) -> None:
        for start in range(0, len(memories), 100):
            batch = [{**memory, "agentId": agent} for memory in memories[start : start + 100]]
            self.ask(
                "mutation($i: [RememberInput!]!) { rememberMany(inputs: $i) { duplicate } }",
                i=batch,
            )


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def request(query: str, **variables: Any) -> bytes:
    return json.dumps({"query": query, "variables": variables}).encode()


def seconds(pid: int | str, fields: int) -> float:
    """A process's processor time. With 4 fields in place of 2, that of its ended children too."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        stat = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
        return sum(map(int, stat[11 : 11 + fields])) / os.sysconf("SC_CLK_TCK")
    return 0


def postgres_seconds(postmaster: int) -> float:
    children = Path(f"/proc/{postmaster}/task/{postmaster}/children").read_text().split()
    return seconds(postmaster, 4) + sum(seconds(child, 2) for child in children)


@dataclass
class Gateway:
    binary: Path
    folder: Path
    pid: int
    dev: dict[str, str]

    def run(self, *args: str) -> str:
        env = {**os.environ, "MEMWARD_DATA_DIR": str(self.folder)}
        return subprocess.run(
            [self.binary, *args], env=env, check=True, capture_output=True, text=True
        ).stdout

    def org(self, name: str) -> Caller:
        made = json.loads(self.run("org", "create", name, "--json"))
        return Caller(self.dev["url"], made["apiKey"], made["id"])

    def sql(self, statements: str) -> list[tuple[Any, ...]]:
        """Runs statements as the superuser, to set data up."""
        with psycopg.connect(self.dev["adminDatabaseUrl"], autocommit=True) as admin:
            cursor = admin.execute(statements.encode())
            return cursor.fetchall() if cursor.description else []

    def settle(self) -> None:
        """Waits for the background jobs, then does what autovacuum would soon do."""
        while self.sql("SELECT 1 FROM due_work() WHERE job <> 'outbox' LIMIT 1"):
            time.sleep(0.2)
        self.sql("VACUUM ANALYZE")

    @contextlib.contextmanager
    def another(self, **settings: str) -> Iterator[str]:
        """The URL of a second gateway on the same stores, with these settings."""
        secrets, port = json.loads((self.folder / "dev-secrets.json").read_text()), free_port()
        env = {
            **os.environ,
            "MEMWARD_DATABASE_URL": self.dev["databaseUrl"],
            "MEMWARD_REDIS_URL": self.dev["redisUrl"],
            "MEMWARD_SECRET_KEYS": secrets["secretKey"],
            **settings,
        }
        command = [str(self.binary), "serve", "--listen", f"127.0.0.1:{port}"]
        with running(command, f":{port}", env=env):
            yield f"http://127.0.0.1:{port}/graphql"

    def processor_seconds(self) -> tuple[float, float]:
        """What the gateway has used so far, and what its Postgres has."""
        postmaster = int(next(self.folder.rglob("postmaster.pid")).read_text().split()[0])
        return seconds(self.pid, 2), postgres_seconds(postmaster)

    def resident_megabytes(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("VmRSS:")[1].split()[0]) * 1024 / 1e6


@contextlib.contextmanager
def running(command: list[str], ready: str, **options: Any) -> Iterator["subprocess.Popen[str]"]:
    """A server, from when it prints `ready` until the block ends."""
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    try:
        seen = []
        for line in process.stdout or []:
            seen.append(line)
            if ready in line:
                break
        else:
            raise RuntimeError(f"{command[0]} did not start:\n{''.join(seen)}")
        threading.Thread(target=lambda: [None for _ in process.stdout or []], daemon=True).start()
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        process.wait()


@contextlib.contextmanager
def dev(binary: Path, folder: Path) -> Iterator[Gateway]:
    env = {**os.environ, "MEMWARD_DATA_DIR": str(folder)}
    with running([str(binary), "dev", "--listen", "127.0.0.1:0"], "is ready", env=env) as process:
        yield Gateway(binary, folder, process.pid, json.loads((folder / "dev.json").read_text()))
