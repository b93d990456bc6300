import tempfile
from pathlib import Path

import pytest

from tests.real_clients.mock_model import MockModel
from tests.support import eventually, processes_in


@pytest.fixture
def tmp_path():
    """DeepSeek Harness lets its hooks write to the usual temporary folder, but not to a real home."""
    with tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as folder:
        yield Path(folder)
        eventually(lambda: not processes_in(folder))


@pytest.fixture
def mock():
    with MockModel() as mock:
        yield mock
