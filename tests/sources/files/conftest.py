import pytest

from aavalid.sources.files.cells import ReadOptions
from aavalid.sources.files.reading import open_file
from aavalid.sources.selection import Wanted


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "export [1].dat"

    def read(content, wanted=None, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_file(path, ReadOptions(**options)) as columns:
            return columns.read(wanted or Wanted())

    return read
