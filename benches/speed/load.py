"""Load from wrk, which checks every answer as it times it."""

import contextlib
import json
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gateway import Caller

SCRIPT = """
wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"
wrong = 0
local threads = {}
function setup(thread) table.insert(threads, thread) end
function init(args)
  wrk.body = io.open(args[1]):read("*a")
  expected = io.open(args[2]):read("*a")
  sent, varies, fixed = 0, wrk.body:find("@N@"), wrk.format()
end
function request()
  sent = sent + 1
  return varies and wrk.format(nil, nil, nil, (wrk.body:gsub("@N@", os.time() .. "x" .. sent))) or fixed
end
function response(status, headers, body)
  if expected ~= "" and body ~= expected then wrong = wrong + 1 end
end
function done(summary)
  local failed = summary.errors.read + summary.errors.timeout + threads[1]:get("wrong")
  print(string.format('{"rate": %f, "failed": %d}', summary.requests / summary.duration * 1e6, failed))
end
"""


@contextlib.contextmanager
def wrk(
    caller: Caller, body: bytes, expected: bytes, connections: int, seconds: int
) -> Iterator["subprocess.Popen[str]"]:
    """`@N@` in the body becomes something new in each request."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("script.lua", "body", "expected")]
        for file, content in zip(files, [SCRIPT.encode(), body, expected], strict=True):
            file.write_bytes(content)
        flags = f"-t1 -c{connections} -d{seconds}s --timeout 40s".split()
        command = [
            "wrk",
            *flags,
            "-H",
            f"Authorization: Bearer {caller.key}",
            "-s",
            str(files[0]),
            caller.url,
        ]
        with subprocess.Popen(
            [*command, "--", *map(str, files[1:])], stdout=subprocess.PIPE, text=True
        ) as process:
            try:
                yield process
            finally:
                process.send_signal(signal.SIGINT)


def rate(caller: Caller, body: bytes, seconds: int) -> float:
    """Requests a second on 16 connections. Every answer must equal the first."""
    with wrk(caller, body, caller.post(body)[0], 16, seconds) as process:
        result = json.loads(process.communicate()[0].splitlines()[-1])
    if result["failed"]:
        raise RuntimeError(f"{result['failed']} answers were wrong or missing")
    return float(result["rate"])
