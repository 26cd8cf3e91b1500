"""Measures memward and its peers in turn, on one Postgres, checking the answers as it goes.

    cargo build --release && python3 benches/speed/run.py locomo.json

Needs Linux, wrk and Node 22. The peers are installed on first use.
"""

import argparse
import contextlib
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import chart

TARGET = Path(__file__).resolve().parents[2] / "target"
PACKAGES = [
    "mem0ai==2.2.1",
    "psycopg[binary,pool]",
    "pgvector",
    "spacy",
    "onnxruntime",
    "tokenizers<1",
    "numpy",
]
PARTS = "list search chat calls writes faces costs dashboard sockets hydration neighbours erasure soak growth".split()


def enter_environment(peers: Path) -> None:
    """Starts over inside a virtual environment that has the peers."""
    venv = peers / "venv"
    if Path(sys.prefix) == venv:
        return
    python = str(venv / "bin/python")
    if not (venv / "complete").exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PACKAGES], check=True)
        subprocess.run([python, "-m", "spacy", "download", "en_core_web_sm"], check=True)
        (venv / "complete").touch()
    os.execv(python, [python, "-B", *sys.argv])


def measure(part: str, args: argparse.Namespace) -> dict[str, float]:
    """Runs one part on a database of its own."""
    import calls
    import chat
    import corpus
    import costs
    import gateway
    import listing
    import nodes
    import searching
    import sockets
    import tenants
    import writes

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        memward = stack.enter_context(gateway.dev(args.binary, folder / "memward"))
        both = {"memward": memward}
        if args.earlier and part in ("chat", "writes", "dashboard"):
            both["earlier"] = stack.enter_context(gateway.dev(args.earlier, folder / "earlier"))
        model, conversations = corpus.load(args.locomo)
        texts = [turn["content"] for turn in conversations[0].turns]

        def tenant(of: gateway.Gateway = memward) -> tenants.Tenant:
            return tenants.Tenant.new(of, conversations, model)

        match part:
            case "list":
                return listing.against_peers(memward, conversations[0], args.peers)
            case "search":
                return searching.against_mem0(memward, conversations, model)
            case "chat":
                return chat.measure(both, conversations, model)
            case "writes":
                return writes.single(both, conversations[0])
            case "faces":
                return writes.faces(memward, conversations[0])
            case "costs":
                return costs.measure(args.binary, folder / "costs", conversations[0])
            case "dashboard":
                return tenants.dashboard(
                    {name: (each, tenant(each)) for name, each in both.items()}
                )
            case "sockets":
                return sockets.measure(memward, conversations[0])
            case "nodes":
                return nodes.measure(memward, args.citus, conversations[0], model)
            case "calls":
                return calls.measure(memward, conversations, model)
            case "hydration":
                return listing.hydration(memward, conversations[0])
            case "neighbours":
                return tenants.neighbours(memward, tenant(), tenant(), texts)
            case "erasure":
                return tenants.erasure(memward, tenant(), tenant())
            case "soak":
                return tenants.soak(memward, tenant(), texts, args.minutes)
            case _:
                return tenants.growth(memward, tenant())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("locomo", type=Path, help="a file in the layout of LoCoMo's locomo10.json")
    parser.add_argument("--only", nargs="+", choices=[*PARTS, "nodes"], default=PARTS)
    parser.add_argument("--binary", type=Path, default=TARGET / "release/memward")
    parser.add_argument(
        "--earlier", type=Path, help="another memward, for chat, writes and dashboard"
    )
    parser.add_argument(
        "--peers", type=lambda path: Path(path).absolute(), default=TARGET / "peers"
    )
    parser.add_argument("--minutes", type=int, default=10, help="the length of the soak")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw list and search into")
    parser.add_argument(
        "--citus", nargs="+", metavar="URL", help="a coordinator and its workers, for nodes"
    )
    args = parser.parse_args()
    if "nodes" in args.only and not args.citus:
        parser.error("the part nodes needs --citus")
    if args.chart and not {"list", "search"} <= set(args.only):
        parser.error("--chart needs the parts list and search")
    enter_environment(args.peers)
    # The sockets part holds thousands open, and so does its gateway.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    figures = {}
    for part in args.only:
        for name, value in measure(part, args).items():
            print(f"{part:12}{name:56}{value:12.2f}", flush=True)
            figures[name] = value
    if args.chart:
        chart.draw(figures, args.chart)


if __name__ == "__main__":
    main()
