"""Fifty clients on one HTTP server with 10,000 facts, each making one write to nine searches.

    python benchmarks/load.py [--keywords]

One client first makes the same kind of calls alone, and times are given as ratios to that baseline.
The run fails on an error, a lost write or a stalled call.
"""

import argparse
import json
import random
import re
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

import anyio
import httpx2
from harness import SERVER, TEAM, Home, append_rows, fact_row
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

SAMPLE = TEAM["facts"]
FACTS_A_DAY = 50
BASELINE_CALLS = 100
DEADLINE_SECONDS = 900
# Served strictly in turn, a call takes as long as one call of every client. One that takes this many turns is stalled.
STALLED_TURNS = 3


@dataclass
class Run:
    seconds: float = 0
    latencies: list[float] = field(default_factory=list)
    pings: list[float] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    written: list[str] = field(default_factory=list)


def fill(folder: Path, count: int) -> None:
    """The sample facts, each told of many services, over as many days as it takes."""
    for number in range(count):
        sample = SAMPLE[number % len(SAMPLE)]
        day = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=number // FACTS_A_DAY)
        entry, fields = (
            f"service-{number // len(SAMPLE)}: {sample['text']}",
            {key: sample[key] for key in ("type", "domain", "scope")},
        )
        row = fact_row(number, entry, createdAt=int(day.timestamp() * 1000), **fields)
        append_rows(folder / f"{day:%Y-%m-%d}.{sample['type']}.remember.jsonl", [row])


@contextmanager
def serving(environment: dict[str, str]):
    command = [*SERVER, "--transport", "http", "--port", "0"]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
        finally:
            server.terminate()


async def connect(stack: AsyncExitStack, url: str, token: str, number: int) -> Client:
    """Clients take turns at both transports and both protocol eras."""
    headers = {"Authorization": f"Bearer {token}"}
    if number % 4 < 2:
        http = await stack.enter_async_context(httpx2.AsyncClient(headers=headers, timeout=300, trust_env=False))
        transport = streamable_http_client(f"{url}/mcp", http_client=http)
    else:
        transport = sse_client(f"{url}/sse", headers, timeout=300)
    return await stack.enter_async_context(Client(transport, mode="auto" if number % 2 else "legacy"))


async def work(client: Client, number: int, calls: int, run: Run) -> None:
    chance = random.Random(number)
    for call in range(calls):
        sample = chance.choice(SAMPLE)
        if (number + call) % 10 == 0:
            entry = f"{secrets.token_hex(4)}: {sample['text'][:250]}"
            tool, arguments = "remember", {"type": "lessons", "layer": "user", "entry": entry}
        else:
            tool, arguments = chance.choice(["recall", "memory_search"]), {"query": sample["text"][:60]}
        started = time.perf_counter()
        result = await client.call_tool(tool, arguments)
        run.latencies.append(time.perf_counter() - started)
        reply = result.structured_content
        if result.is_error:
            run.errors.append(result.content[0].text)
        elif tool == "remember":
            run.written.append(reply["id"])
        elif not (reply.get("entries") or reply.get("hits")):
            run.errors.append(f"{tool} found nothing for {arguments['query']!r}")


async def watch(client: Client, run: Run) -> None:
    """A request that needs no store shows whether the others block the server itself."""
    while True:
        started = time.perf_counter()
        await client.list_prompts()
        run.pings.append(time.perf_counter() - started)
        await anyio.sleep(0.2)


async def measure(url: str, token: str, count: int, calls: int) -> Run:
    run = Run()
    with anyio.fail_after(DEADLINE_SECONDS):
        async with AsyncExitStack() as stack:
            clients = [await connect(stack, url, token, number) for number in range(count)]
            bystander = await connect(stack, url, token, 0)
            for client in clients:
                await client.list_tools()  # else the first call fetches the schemas
            async with anyio.create_task_group() as watching:
                watching.start_soon(watch, bystander, run)
                started = time.perf_counter()
                async with anyio.create_task_group() as working:
                    for number, client in enumerate(clients):
                        working.start_soon(work, client, number, calls, run)
                run.seconds = time.perf_counter() - started
                watching.cancel_scope.cancel()
    return run


def ids_on_disk(folder: Path) -> Counter[str]:
    lines = (line for file in folder.glob("*.jsonl") for line in file.read_bytes().splitlines())
    return Counter(json.loads(line).get("id") for line in lines)


def report(alone: Run, together: Run, clients: int, stored: Counter[str]) -> bool:
    one_call = statistics.mean(alone.latencies)
    turn = together.seconds / len(together.latencies) * clients
    percentiles = statistics.quantiles(together.latencies, n=100, method="inclusive")
    failures = {
        "errors": len(alone.errors + together.errors),
        "lost or doubled writes": sum(stored[each] != 1 for each in alone.written + together.written),
        "stalled calls": sum(latency > STALLED_TURNS * turn for latency in together.latencies),
    }
    figures = {
        "baseline: mean call of one client": f"{one_call * 1000:.0f} ms",
        "calls, of which writes": f"{len(together.latencies)}, {len(together.written)}",
        "throughput / baseline": f"{len(together.latencies) / together.seconds * one_call:.2f}",
        f"median call / {clients} baseline calls": f"{percentiles[49] / one_call / clients:.2f}",
        f"99th percentile / {clients} baseline calls": f"{percentiles[98] / one_call / clients:.2f}",
        "slowest call / median call": f"{max(together.latencies) / percentiles[49]:.2f}",
        "bystander's median / baseline call": f"{statistics.median(together.pings) / one_call:.2f}",
        "bystander's slowest / baseline call": f"{max(together.pings) / one_call:.2f}",
    }
    for name, value in (figures | failures).items():
        print(f"{name:<42}{value}")
    for error in (alone.errors + together.errors)[:5]:
        print(error, file=sys.stderr)
    return not any(failures.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--clients", type=int, default=50)
    parser.add_argument("--calls", type=int, default=20, help="of each client")
    parser.add_argument("--facts", type=int, default=10_000)
    parser.add_argument("--keywords", action="store_true", help="search without the embedding model")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        token = secrets.token_hex(16)
        home = Home(folder, DSH_MEMORY_TOKEN=token, DSH_MEMORY_SEMANTIC="off" if options.keywords else "on")
        fill(home.facts, options.facts)
        home.lmemory("index")
        with serving(home.env) as url:
            anyio.run(measure, url, token, 1, 10)  # loads the model and the vectors
            alone = anyio.run(measure, url, token, 1, BASELINE_CALLS)
            together = anyio.run(measure, url, token, options.clients, options.calls)
        sys.exit(not report(alone, together, options.clients, ids_on_disk(home.facts)))


if __name__ == "__main__":
    main()
