"""Text that a host, or we ourselves, put into a conversation. Nobody said it, so it is never captured."""

import re

# Starts a message that is ours from end to end, such as a prompt that the user only picked from a menu.
SIGNATURE = "[dsh-memory]"
OPEN, CLOSE = "<dsh-memory>", "</dsh-memory>"

_TAGS = (
    "dsh-memory|hook_context|hook_prompt|user-prompt-submit-hook|session-start-hook|system[-_]reminder"
    "|local-command-(?:stdout|stderr|caveat)|command-(?:name|message)|bash-(?:input|stdout|stderr)"
    "|task-notification|teammate-message|subagent_notification|ide_(?:opened_file|selection|diagnostics)"
    "|environment_context|user_instructions|user_shell_command|turn_aborted"
)
# A tag that is only mentioned, and never closed, stays.
_OPENING = re.compile(rf"<({_TAGS})(?:\s[^<>]{{0,500}})?>")
_WHOLE_MESSAGES = (
    SIGNATURE,
    "[[node-memory:",
    "[Request interrupted by user",
    "Caveat: The messages below were generated",
    "This session is being continued from a previous conversation",
    "# AGENTS.md instructions for",
    "Stop hook feedback:",
    "[no response text]",
)
_COMMAND_ARGUMENTS = re.compile("</?command-args>")


def wrap(text: str) -> str:
    return f"{OPEN}\n{text}\n{CLOSE}"


def strip(text: str) -> str:
    """What is left of a message for its speaker to have said."""
    kept, position, unclosed = [], 0, set()
    for opening in _OPENING.finditer(text):
        if opening.start() < position or opening[1] in unclosed:
            continue
        closing = f"</{opening[1]}>"
        if (end := text.find(closing, opening.end())) < 0:
            unclosed.add(opening[1])
        else:
            kept.append(text[position : opening.start()])
            position = end + len(closing)
    said = _COMMAND_ARGUMENTS.sub("", "".join(kept) + text[position:]).strip()
    return "" if said.startswith(_WHOLE_MESSAGES) else said
