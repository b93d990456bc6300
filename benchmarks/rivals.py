"""What we measure against: rank-bm25 over jieba's words, and ReMe with its default settings."""

import logging
import re
import time
import warnings

import numpy as np
from harness import Server, write_text
from rank_bm25 import BM25Okapi

with warnings.catch_warnings(action="ignore"):
    import jieba

jieba.setLogLevel(logging.ERROR)


class Baseline:
    def __init__(self, texts):
        self.scorer = BM25Okapi([self.words(text) for text in texts])

    @staticmethod
    def words(text):
        return [word for word in jieba.lcut(text.lower()) if re.search(r"\w", word)]

    def search(self, question, limit):
        scores = self.scorer.get_scores(self.words(question))
        return [int(index) for index in np.argsort(-scores, kind="stable")[:limit] if scores[index] > 0]


class ReMe(Server):
    """It searches Markdown only, so each text is a note of its own."""

    def __init__(self, home, command, texts, deadline=1800):
        self._workspace = home.path / "reme"
        for number, text in enumerate([*texts, "sentinelword"]):
            write_text(self._workspace / "digest" / f"{number}.md", text)
        options = [f"workspace_dir={self._workspace}", "service.backend=mcp", "service.transport=stdio"]
        super().__init__(home, [command, "start", *options, "log_to_console=false"])
        # It indexes in the background, and saves the index when it has finished.
        for _ in range(deadline):
            if any(self._workspace.glob("metadata/keyword_index/*.pkl")) and self.search("sentinelword", 1):
                return
            time.sleep(1)
        raise TimeoutError("ReMe did not finish indexing")

    def search(self, question, limit):
        reply = str(self.call("search", query=question, limit=limit)) if question.strip() else ""
        return list(dict.fromkeys(int(number) for number in re.findall(r"=+ digest/(\d+)\.md:", reply)))
