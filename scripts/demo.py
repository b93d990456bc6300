"""Remember three facts, restart the server, and recall them: over stdio, in a throwaway home."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from functools import partial
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters

COMMANDS = Path(sysconfig.get_path("scripts"))
FACTS = [
    ("rules", "Use uv instead of pip for new projects.", "installing Python packages; 装依赖用什么工具"),
    ("lessons", "Redis 键忘了设 TTL，导致内存涨满。", "cache out of memory; key expiry"),
    ("lessons", "Gateway webhooks arrive out of order.", "payment status went backwards; 支付回调乱序"),
]
QUESTIONS = ["装依赖应该用什么？", "Why did the cache run out of memory?", "Who waters the office plants?"]


async def demonstrate(server):
    async with Client(server) as client:
        for fact_type, entry, cues in FACTS:
            stored = await client.call_tool(
                "remember", {"type": fact_type, "layer": "user", "entry": entry, "cues": cues}
            )
            print(f"remember  {entry}  ({stored.structured_content['id']})")
    print("\nThe server restarts.\n")
    async with Client(server) as client:
        for question in QUESTIONS:
            found = (await client.call_tool("recall", {"query": question, "limit": 1})).structured_content["entries"]
            print(f"recall    {question}\n       -> {found[0]['entry'] if found else '(nothing fits)'}")


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8", line_buffering=True)
    with tempfile.TemporaryDirectory() as home:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("DSH_", "CLAUDE_"))}
        environment = inherited | {"DSH_HOME": f"{home}/.dsh", "DSH_AGENTS_HOME": f"{home}/.agents"}
        print("Preparing the embedding model (a download of 220 MB, the first time) ...")
        quietly = partial(subprocess.run, env=environment, cwd=home, stdout=subprocess.DEVNULL, check=True)
        quietly([COMMANDS / "lmemory", "index"])
        server = StdioServerParameters(command=str(COMMANDS / "dsh-memory-mcp"), env=environment, cwd=home)
        try:
            anyio.run(demonstrate, server)
        finally:
            quietly([COMMANDS / "lmemory", "stop"])  # the resident, which has files open in that home
