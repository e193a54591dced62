import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from gensim_clinical import InputError
from gensim_clinical.persistence.atomic import write_atomically


def write_text(path, text):
    with write_atomically(path) as staging_path:
        staging_path.write_text(text)


def test_link_is_followed_and_permissions_are_preserved(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_text("old")
    real.chmod(0o600)
    link.symlink_to(real)
    write_text(link, "new")
    assert link.is_symlink()
    assert real.read_text() == "new"
    assert stat.S_IMODE(real.stat().st_mode) == 0o600


def test_only_regular_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path, cause in (tmp_path / "pipe", "regular"), (tmp_path / "no" / "file", "directory"):
        with pytest.raises(InputError, match=cause):
            write_text(path, "new")
    assert (tmp_path / "pipe").is_fifo()


def test_link_into_missing_directory_is_rejected(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "gone" / "file")
    with pytest.raises(InputError, match="gone does not exist"):
        write_text(tmp_path / "link", "new")


def test_read_only_file_is_not_replaced(tmp_path, monkeypatch):
    write_text(tmp_path / "file", "old")
    (tmp_path / "file").chmod(0o444)
    # Simulate an unprivileged user, since root can write any file.
    monkeypatch.setattr(os, "access", lambda path, _: bool(path.stat().st_mode & stat.S_IWUSR))
    with pytest.raises(PermissionError, match="file: permission denied"):
        write_text(tmp_path / "file", "new")
    assert (tmp_path / "file").read_text() == "old"


def test_failed_write_keeps_old_file_and_removes_staging_directory(tmp_path):
    write_text(tmp_path / "file", "old")
    with pytest.raises(TypeError):
        write_text(tmp_path / "file", None)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_writer_that_deletes_its_failed_output_commits_no_sidecar(tmp_path):
    def write_and_fail():
        with write_atomically(tmp_path / "file") as staging_path:
            staging_path.with_name("file.npy").write_text("partial")
            staging_path.unlink()
            raise RuntimeError

    write_text(tmp_path / "file.npy", "old")
    with pytest.raises(RuntimeError):
        write_and_fail()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_sidecar_does_not_replace_input(tmp_path):
    write_text(input_path := tmp_path / "file.npy", "input")
    with (
        pytest.raises(InputError, match="overwrite an input"),
        write_atomically(tmp_path / "file", [input_path]) as staging_path,
    ):
        staging_path.with_name("file.npy").write_text("new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["input"]


def test_link_named_like_staging_directory_is_not_followed(tmp_path):
    with write_atomically(tmp_path / "file") as staging_path:
        staging_path.write_text("old")
    (directory := tmp_path / "unrelated").mkdir()
    (directory / "note").touch()
    staging_path.parent.symlink_to(directory)
    with pytest.raises(FileExistsError):
        write_text(tmp_path / "file", "new")
    assert (directory / "note").exists()


def test_concurrent_writes_to_one_path_are_serialized(tmp_path):
    def increment_counter(_):
        with write_atomically(path) as staging_path:
            staging_path.write_text(str(int(path.read_text()) + 1))

    write_text(path := tmp_path / "counter", "0")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment_counter, range(60)))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["60"]
