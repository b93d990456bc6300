"""The process that `unattended_dream.start_if_due` starts."""

from dsh_memory_mcp.jobs import detached
from dsh_memory_mcp.jobs.unattended_dream import job

if __name__ == "__main__":
    detached.run("unattended dream", job.run_if_due)
