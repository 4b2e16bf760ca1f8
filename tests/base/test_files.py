import errno
import gzip
import os
import threading

import pytest

from jitterlab import InputError, JitterlabError
from jitterlab.base import files
from jitterlab.base.toml import parse_assignments, read_toml


@pytest.mark.parametrize(
    ("trouble", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), JitterlabError)],
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, trouble, raised):
    target = tmp_path / "out.txt"
    target.write_text("old")

    def write_half():
        with files.atomic_path(target) as partial:
            partial.write_text("ne")
            raise trouble

    with pytest.raises(raised):
        write_half()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.txt", "old")]


def test_writing_goes_through_a_link_and_keeps_the_mode(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    files.write_text(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink()
    assert ((tmp_path / "real").read_text(), (tmp_path / "real").stat().st_mode & 0o777) == ("new", 0o600)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=files.write_text, args=(pipe, "text"))
    writer.start()
    assert pipe.read_text() == "text"
    writer.join()
    assert pipe.is_fifo()


def test_a_cut_compressed_file_is_refused(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"seed = 1\n" * 1000)[:-12])
    with pytest.raises(InputError, match="cut short"):
        files.read_bytes(tmp_path / "a.gz")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_toml_reads_alike_in_any_encoding(tmp_path, encoding):
    (tmp_path / "a.toml").write_bytes('work = "5µs"\r\n'.encode(encoding))
    assert read_toml(tmp_path / "a.toml") == {"work": "5µs"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("sign", ["\u2212", "±", "日本", "😀"])
def test_a_short_text_of_signs_is_not_garbled(encoding, sign):
    for text in (sign, f"A,y\n{sign}1,2\n+1,3\n"):
        assert files.decode(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("shift", range(5))
def test_a_character_across_the_end_of_the_start_does_not_change_the_encoding(tmp_path, encoding, shift):
    text = "a" * shift + "😀\n" * 20_000
    (tmp_path / "a").write_bytes(text.encode(encoding))
    with files.open_text(tmp_path / "a") as stream:
        assert stream.read() == text


def test_assignments_take_toml_or_plain_text():
    words = ["a.b=4", "c=1ms", 'noise."x=y".cores=[0, 1]', "d={ kind = 'fifo' }", "e=false"]
    expected = {"a.b": 4, "c": "1ms", 'noise."x=y".cores': [0, 1], "d": {"kind": "fifo"}, "e": False}
    assert parse_assignments(words) == expected
