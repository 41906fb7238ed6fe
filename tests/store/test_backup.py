import os
import stat

import pytest
from click.testing import CliRunner

from rowleak.cli import backup as commands
from rowleak.errors import ConflictError, InputError
from rowleak.settings import Settings
from rowleak.store import files, removal
from rowleak.store.backup import back_up, restore
from rowleak.store.blobs import Blobs
from tests.harness.fabricate import api_client, finish, new_backend, store, submit


@pytest.fixture
def database_url():
    """These commands are for SQLite."""


def restored(archive, folder):
    restore(Settings(home=folder / "home"), archive)
    backend = new_backend(folder)
    backend.prepare()
    return backend


def test_a_backup_is_private_and_restores_everything(backend, tmp_path, request):
    job_id, archive = finish(backend, submit(backend).id), tmp_path / "backup.tar"
    store(backend.within("other"), content=b"theirs")
    key = backend.settings.owner_key()
    usual = os.umask(0)
    request.addfinalizer(lambda: os.umask(usual))
    for command, home in ((commands.backup, "home"), (commands.restore, "new/home")):
        env = {"ROWLEAK_HOME": str(tmp_path / home)}
        assert CliRunner().invoke(command, [str(archive)], env=env).exit_code == 0
    made = [archive, *(tmp_path / "new" / "home").rglob("*")]
    assert [path for path in made if stat.S_IMODE(path.stat().st_mode) & 0o077] == []

    copy = new_backend(tmp_path / "new")
    copy.prepare()
    for path in ("/v1/jobs", "/v1/datasets", f"/v1/jobs/{job_id}/scores.csv"):
        assert api_client(copy, key).get(path).text == api_client(backend).get(path).text
    assert sorted(copy.blobs.names()) == sorted(backend.blobs.names())
    with pytest.raises(ConflictError, match="overwrites nothing"):
        restore(copy.settings, archive)


def test_a_deletion_and_an_upload_during_a_backup_leave_it_consistent(
    backend, tmp_path, monkeypatch
):
    doomed, fetch = [store(backend, content=b"doomed")], Blobs.fetch

    def fetch_too_late(self, sha256, folder):
        if doomed:
            removal.delete_artifact(backend.database, backend.blobs, "dataset", doomed.pop().id)
            store(backend, content=b"new", name="new")
        return fetch(self, sha256, folder)

    monkeypatch.setattr(Blobs, "fetch", fetch_too_late)
    assert back_up(backend.settings, tmp_path / "backup.tar") == set()
    copy = restored(tmp_path / "backup.tar", tmp_path / "new")
    assert files.differences(copy.database, copy.blobs) == ([], [])
    assert [one["name"] for one in api_client(copy).get("/v1/datasets").json()["items"]] == ["new"]


def test_a_file_that_the_storage_lost_is_named_and_the_rest_is_saved(backend, tmp_path):
    lost, kept = store(backend, content=b"lost"), store(backend, content=b"kept")
    backend.blobs.remove(lost.sha256)
    assert back_up(backend.settings, tmp_path / "backup.tar") == {lost.sha256}
    assert restored(tmp_path / "backup.tar", tmp_path / "new").blobs.names() == [kept.sha256]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"cell", b"cull"),
        lambda _: b"x",
    ],
)
def test_a_damaged_backup_restores_no_database(backend, tmp_path, spoil):
    archive = tmp_path / "backup.tar"
    store(backend, content=b"cell")
    back_up(backend.settings, archive)
    archive.write_bytes(spoil(archive.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        restore(Settings(home=tmp_path / "new"), archive)
    assert list((tmp_path / "new" / "database").iterdir()) == []
