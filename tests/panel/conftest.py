"""Chromium, and the panel that `lmemory ui` serves."""

import shutil
import subprocess
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    on_path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=on_path) as browser:
        yield browser


@pytest.fixture
def link():
    """Start the panel when a test asks for its link, so that it gets the test's environment."""
    with ExitStack() as stack:

        def start():
            command = ["lmemory", "ui", "--no-open"]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            stack.callback(process.terminate)
            return process.stdout.readline().strip()

        yield start


@pytest.fixture
def page(browser):
    """No test may end with a script error or a breach of the content security policy."""
    complaints = []
    with browser.new_context(locale="en-US") as context:
        page = context.new_page()
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and complaints.append(message))
        yield page
    assert complaints == []
