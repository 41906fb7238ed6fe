import gzip
import zipfile
import zlib

import pytest

from rowleak.errors import InputError, LimitError
from rowleak.readers.archives import check_zip, decompress
from rowleak.readers.limits import Limits

LIMITS = Limits(max_unpacked_bytes=1000, max_rows=1, max_columns=1)


def test_a_file_unpacks_up_to_the_limit_and_leaves_plain_files_alone(tmp_path):
    path = tmp_path / "upload"
    path.write_bytes(gzip.compress(b"a" * 1000))
    plain = decompress(path, scratch=tmp_path, limits=LIMITS)
    assert plain.read_bytes() == b"a" * 1000
    assert decompress(plain, scratch=tmp_path, limits=LIMITS) == plain
    path.write_bytes(gzip.compress(b"a" * 1001))
    with pytest.raises(LimitError, match="ROWLEAK_MAX_UNPACKED_BYTES"):
        decompress(path, scratch=tmp_path, limits=LIMITS)


def test_the_members_of_a_zip_count_together(tmp_path):
    with zipfile.ZipFile(tmp_path / "upload", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", b"a" * 600)
        archive.writestr("b", b"a" * 600)
    with pytest.raises(LimitError, match="ROWLEAK_MAX_UNPACKED_BYTES"):
        check_zip(tmp_path / "upload", limits=LIMITS)


@pytest.mark.parametrize("checked", [10, 11, 5000])
def test_a_zip_that_understates_its_size_is_refused(tmp_path, checked):
    with zipfile.ZipFile(tmp_path / "upload", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", b"a" * 5000)
        archive.getinfo("a").file_size = 10
        archive.getinfo("a").CRC = zlib.crc32(b"a" * checked)
    with pytest.raises(InputError, match="damaged"):
        check_zip(tmp_path / "upload", limits=LIMITS)
