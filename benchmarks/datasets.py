"""The retrieval sets, each as collections of items with questions about them."""

import json
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from harness import TEAM


@dataclass
class Item:
    text: str
    evidence: set[str]  # what finding it counts as
    fields: dict = field(default_factory=dict)  # what a store that can hold more than text is given


@dataclass
class Collection:
    stored_as: str  # facts, dialog or notes
    top: int  # how many results count
    items: list[Item]
    questions: list[tuple[str, set[str]]]  # with the evidence that answers each; none if nothing does


def load(locomo: Path | None, cmrc: Path | None, beam: Path | None = None) -> dict[str, list[Collection]]:
    sets = {"team": [_team("type", "domain", "scope")], "team-cues": [_team("type", "domain", "scope", "cues")]}
    if locomo:
        conversations = json.loads(locomo.read_bytes())
        sets |= {"dialog": list(map(_turns, conversations)), "facts": list(map(_observations, conversations))}
    if beam:
        sets["coding"] = list(map(_coding_chat, json.loads(beam.read_bytes())))
    if cmrc:
        sets["passages"] = [_passages(json.loads(cmrc.read_bytes()))]
    return sets


def _team(*keys):
    items = [Item(fact["text"], {fact["id"]}, {key: fact[key] for key in keys}) for fact in TEAM["facts"]]
    return Collection("facts", 5, items, [(each["text"], set(each["evidence"])) for each in TEAM["questions"]])


def _passages(passages):
    items = [Item(f"# {each['title']}\n\n{each['context_text']}\n", {str(n)}) for n, each in enumerate(passages)]
    questions = [(asked["query_text"], {str(n)}) for n, each in enumerate(passages) for asked in each["qas"]]
    return Collection("notes", 1, items, questions)


def _turns(conversation):
    items = []
    for name, start in _sessions(conversation):
        for turn in conversation["conversation"][name]:
            role = "user" if turn["speaker"] == conversation["conversation"]["speaker_a"] else "assistant"
            caption = f" [image: {turn['blip_caption']}]" if turn.get("blip_caption") else ""
            fields = {"session_id": name, "role": role, "name": turn["speaker"], "at": start.isoformat()}
            items.append(Item(turn["text"] + caption, {turn["dia_id"]}, fields))
    return Collection("dialog", 10, items, _questions(conversation))


def _coding_chat(chat):
    """The turns have no times, so each session is given a week of its own."""
    items = []
    for week, turns in enumerate(chat["sessions"]):
        for minute, turn in enumerate(turns):
            at = datetime(2026, 3, 2, 9, tzinfo=UTC) + timedelta(weeks=week, minutes=minute)
            fields = {"session_id": str(week), "role": turn["role"], "at": at.isoformat()}
            items.append(Item(turn["text"], {turn["id"]}, fields))
    return Collection("dialog", 10, items, [(each["text"], set(each["evidence"])) for each in chat["questions"]])


def _observations(conversation):
    items = [
        Item(text, _turn_ids(source), {"createdAt": int(start.timestamp() * 1000)})
        for name, start in _sessions(conversation)
        for of_speaker in conversation["observation"][f"{name}_observation"].values()
        for text, *source in of_speaker
    ]
    return Collection("facts", 10, items, _questions(conversation))


def _sessions(conversation):
    talk = conversation["conversation"]
    names = [name for name in talk if re.fullmatch(r"session_\d+", name)]
    return [
        (name, datetime.strptime(talk[f"{name}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC))
        for name in names
    ]


def _questions(conversation):
    """Category 5 is adversarial: its questions have no true answer."""
    turns = {turn["dia_id"] for name, _ in _sessions(conversation) for turn in conversation["conversation"][name]}
    asked = [
        (each["question"], _turn_ids(each.get("evidence")) & turns)
        for each in conversation["qa"]
        if each["category"] < 5
    ]
    return [(question, evidence) for question, evidence in asked if evidence]


def _turn_ids(value):
    return set(re.findall(r"D\d+:\d+", str(value)))
