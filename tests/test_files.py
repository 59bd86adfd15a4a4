import pytest

from abm_jax.files import atomic_write


def test_writes_into_new_folders_with_ordinary_permissions(tmp_path):
    target = tmp_path / "a" / "b" / "model.npz"
    with atomic_write(target) as file:
        file.write(b"new")
        assert not target.exists()
    (tmp_path / "plain").write_bytes(b"")
    assert target.read_bytes() == b"new"
    assert target.stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_failure_keeps_the_old_file_and_leaves_nothing_behind(tmp_path):
    target = tmp_path / "model.npz"
    target.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_write(target) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert target.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [target]


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(IsADirectoryError, match="is a folder"), atomic_write(tmp_path):
        pass
