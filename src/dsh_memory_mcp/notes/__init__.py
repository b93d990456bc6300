"""Notes: Markdown with a header and wikilinks, as dsh-reme-lite, ReMe and Obsidian keep them."""
