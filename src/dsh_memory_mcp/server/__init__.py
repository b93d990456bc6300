"""The MCP server. It translates between the protocol and the core, and decides nothing itself."""
