"""The process that `unattended_dream.start_if_due` starts."""

from dsh_memory_mcp.dream.unattended_dream import job
from dsh_memory_mcp.provider import detached

if __name__ == "__main__":
    detached.run("unattended dream", job.run_if_due)
