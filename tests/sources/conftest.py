import pytest

from fitline.sources import open_source
from fitline.sources.files import delimited, text_file


@pytest.fixture
def opened(tmp_path):
    def write_and_open(content, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_source(path, **options)

    return write_and_open


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Makes a small file take the path of a large one."""
    monkeypatch.setattr(text_file, "FIRST_BLOCK_BYTES", 300)
    monkeypatch.setattr(text_file, "BLOCK_BYTES", 700)
    monkeypatch.setattr(text_file, "_TAIL_BYTES", 200)
    monkeypatch.setattr(delimited, "_IRREGULAR_BYTES", 150)
