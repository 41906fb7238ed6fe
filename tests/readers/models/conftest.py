import pytest

from rowleak.readers.limits import Limits
from rowleak.readers.models import load_model


@pytest.fixture
def load(tmp_path):
    """Loads a path, or bytes as an upload would arrive: in a file with no extension."""

    def load(content, max_unpacked_bytes=10**8, **options):
        path = content
        if isinstance(content, bytes | bytearray):
            path = tmp_path / "upload"
            path.write_bytes(content)
        limits = Limits(max_unpacked_bytes, max_rows=10**6, max_columns=10**3)
        return load_model(path, scratch=tmp_path, limits=limits, **options)

    return load
