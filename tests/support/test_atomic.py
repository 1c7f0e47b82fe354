import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from mempalace_source_opencode.support.atomic import read_bytes, remove, stamp, write_private


def test_a_folders_stamp_follows_its_time(tmp_path):
    before = stamp(tmp_path)
    os.utime(tmp_path, (1_000_000_000, 1_000_000_000))
    assert before and stamp(tmp_path) not in ("", before)


def test_a_missing_or_empty_file_has_no_stamp(tmp_path):
    (tmp_path / "empty").touch()
    assert stamp(tmp_path / "empty") == stamp(tmp_path / "missing") == stamp(tmp_path / "empty/below") == ""


def test_a_file_is_replaced_and_removed_although_someone_is_reading_it(tmp_path):
    def read_for_a_moment():
        reader = file.open("rb")
        threading.Thread(target=lambda: (time.sleep(0.1), reader.close())).start()

    file = tmp_path / "file"
    write_private(file, b"old")
    read_for_a_moment()
    write_private(file, b"new")
    assert file.read_bytes() == b"new"
    read_for_a_moment()
    remove(file)
    assert list(tmp_path.iterdir()) == []


def test_a_file_is_read_whole_although_someone_is_replacing_it(tmp_path):
    write_private(file := tmp_path / "file", b"0" * 1000)
    with ThreadPoolExecutor(1) as pool:
        writes = [pool.submit(write_private, file, b"1" * 1000, flush=False) for _ in range(100)]
        while not writes[-1].done():
            assert read_bytes(file) in (b"0" * 1000, b"1" * 1000)
            time.sleep(0.005)
    assert [write.exception() for write in writes] == [None] * 100
