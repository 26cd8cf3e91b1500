"""Load from wrk, which checks every answer as it times it."""

import contextlib
import json
import signal
import statistics
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gateway import Caller

SCRIPT = """
wrk.method = "POST"
wrong = 0
local threads = {}
function setup(thread) table.insert(threads, thread) end
function init(args)
  bodies, fixed, expected, sent = {}, {}, {}, 0
  for body in io.lines(args[1]) do
    table.insert(bodies, body)
    table.insert(fixed, not body:find("@N@") and wrk.format(nil, nil, nil, body))
  end
  for answer in io.lines(args[2]) do expected[answer] = true end
  part = args[3]
end
function request()
  sent = sent + 1
  local at = sent % #bodies + 1
  return fixed[at] or wrk.format(nil, nil, nil, (bodies[at]:gsub("@N@", os.time() .. "x" .. sent)))
end
function response(status, headers, body)
  if not (expected[body] or (part and body:find(part, 1, true) and not body:find('"errors"', 1, true))) then wrong = wrong + 1 end
end
function done(summary)
  local failed = summary.errors.read + summary.errors.timeout + threads[1]:get("wrong")
  print(string.format('{"rate": %f, "failed": %d}', summary.requests / summary.duration * 1e6, failed))
end
"""


@contextlib.contextmanager
def wrk(
    caller: Caller, bodies: list[bytes], expected: list[bytes] | str, connections: int, seconds: int
) -> Iterator["subprocess.Popen[str]"]:
    """Sends the bodies in turn. `@N@` in one becomes something new in each request.

    An answer must be one of `expected`, or if that is a string, have it and no errors.
    """
    whole, part = ([], [expected]) if isinstance(expected, str) else (expected, [])
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("script.lua", "bodies", "expected")]
        for file, lines in zip(files, [[SCRIPT.encode()], bodies, whole], strict=True):
            file.write_bytes(b"\n".join(lines))
        flags = f"-t1 -c{connections} -d{seconds}s --timeout 40s".split()
        headers = [f"-H{name}: {value}" for name, value in caller.headers.items()]
        command = ["wrk", *flags, *headers, "-s", str(files[0]), caller.url]
        with subprocess.Popen(
            [*command, "--", *map(str, files[1:]), *part], stdout=subprocess.PIPE, text=True
        ) as process:
            try:
                yield process
            finally:
                process.send_signal(signal.SIGINT)


def rate(caller: Caller, bodies: list[bytes], seconds: int, part: str | None = None) -> float:
    """Requests a second on 16 connections. Each answer must have `part`, or with none be as at first."""
    expected = part or [caller.post(body)[0] for body in bodies]
    with wrk(caller, bodies, expected, 16, seconds) as process:
        result = json.loads(process.communicate()[0].splitlines()[-1])
    if result["failed"]:
        raise RuntimeError(f"{result['failed']} answers were wrong or missing")
    return float(result["rate"])


def in_turns(sides: dict[str, Callable[[], float]], rounds: int = 3) -> dict[str, float]:
    """Each side's median. The first round warms them up, and is not counted."""
    taken = [{name: side() for name, side in sides.items()} for _ in range(1 + rounds)][1:]
    return {name: statistics.median(each[name] for each in taken) for name in sides}


@contextlib.contextmanager
def writing(caller: Caller, bodies: Iterable[bytes], a_second: int) -> Iterator[list[float]]:
    """Sends these at a steady rate until the block ends, and lists the milliseconds of each."""
    millis: list[float] = []
    stop = threading.Event()

    def write() -> None:
        for body in bodies:
            millis.append(caller.timed(body)[1])
            if stop.wait(max(0, 1 / a_second - millis[-1] / 1000)):
                return

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            yield millis
        finally:
            stop.set()
            writer.result()
