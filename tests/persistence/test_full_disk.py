"""Every writer, with the disk filling up at several offsets of its output."""

import errno
import tempfile

import numpy as np
import pandas as pd
import pytest

from gensim_clinical import Glossary, Report, Result, Word2Vec
from gensim_clinical.cli import main
from gensim_clinical.persistence.spill import report_full_temporary_directory
from gensim_clinical.vectors.exports import write_rows

RESULT = Result({"score": 0.5}, items=pd.DataFrame({"rank": range(900)}))
WRITERS = {
    "one.model": lambda model, path: model.save(path),
    "several.model": lambda model, path: model.save(path, sep_limit=0),
    "several.model.gz": lambda model, path: model.save(path, sep_limit=0),
    "vectors.kv": lambda model, path: model.wv.save(path, sep_limit=0),
    "gensim.txt": lambda model, path: model.wv.save_word2vec_format(path),
    "export.bin": lambda model, path: model.wv.export(path),
    "export.txt.gz": lambda model, path: model.wv.export(path),
    "export.parquet": lambda model, path: model.wv.export(path),
    "projector": lambda model, path: model.wv.export(path, format="projector"),
    "rows.npy": lambda model, path: write_rows(path, [(model.wv.vectors, None)], 64),
    "rows.csv": lambda model, path: write_rows(path, [(model.wv.vectors, None)], 64),
    "rows.parquet": lambda model, path: write_rows(path, [(model.wv.vectors, None)], 64),
    "my.glossary": lambda _, path: Glossary.of({"gout": "A sore joint"}).save(path),
    "result.json": lambda _, path: RESULT.save(path),
    "result.csv": lambda _, path: RESULT.to_csv(path),
}


def read_directory(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def check_disk_full_errors(write, directory, limit_file_size, names):
    write()
    original_contents = read_directory(directory)
    sizes = [len(content) for content in original_contents.values() if content]
    # 40 bytes is more than a timestamp's length varies, and less than a write buffer.
    for size_limit in {0, max(sizes) // 2, *(max(size - 40, 0) for size in sizes)}:
        pattern = f"^cannot write .*({names}).*: (File too large|No space)"
        with pytest.raises(OSError, match=pattern), limit_file_size(size_limit):
            write()
        assert read_directory(directory) == original_contents


@pytest.mark.parametrize("name", WRITERS)
def test_error_names_file_and_old_file_is_unchanged(name, word2vec, limit_file_size, tmp_path):
    vectors, outputs = word2vec.wv.vectors, word2vec.syn1neg
    check_disk_full_errors(
        lambda: WRITERS[name](word2vec, tmp_path / name), tmp_path, limit_file_size, name
    )
    assert word2vec.wv.vectors is vectors
    assert word2vec.syn1neg is outputs


def test_report_on_full_disk(word2vec, limit_file_size, tmp_path):
    report = Report(word2vec, min_patients=0)
    check_disk_full_errors(
        lambda: report.save(tmp_path / "r.html"), tmp_path, limit_file_size, "r.html"
    )


@pytest.mark.keras
def test_keras_file_on_full_disk(med2vec, limit_file_size, tmp_path):
    path = tmp_path / "m.keras"
    check_disk_full_errors(lambda: med2vec.save(path), tmp_path, limit_file_size, "m.keras")
    with pytest.raises(OSError, match=r"temporary files in .*TMPDIR"), limit_file_size(100):
        type(med2vec).load(path)


def test_temporary_file_error_names_directory(limit_file_size):
    raises = pytest.raises(OSError, match=f"{tempfile.gettempdir()}.*TMPDIR")
    with (
        raises as error_info,
        report_full_temporary_directory(),
        limit_file_size(10),
        tempfile.TemporaryFile() as file,
    ):
        np.zeros(10_000).tofile(file)
    assert error_info.value.errno in (errno.ENOSPC, errno.EFBIG)


def test_command_prints_one_line(word2vec, limit_file_size, tmp_path, capsys):
    word2vec.save(tmp_path / "m.model")
    command = ["export", str(tmp_path / "m.model"), "--out", str(tmp_path / "v.txt")]
    with limit_file_size(1000):
        status = main(command)
    assert status == 2
    assert capsys.readouterr().err == (
        f"gensim-clinical: error: cannot write {tmp_path / 'v.txt'}: File too large; "
        "an existing file is unchanged\n"
    )
    assert Word2Vec.load(tmp_path / "m.model").wv.index_to_key == word2vec.wv.index_to_key
