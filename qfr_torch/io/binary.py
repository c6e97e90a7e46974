"""Naming a file that is not text and has no reader, with the line of Python that converts it."""

import re
from pathlib import Path

from qfr_torch.base.errors import InputError

_SAVED = "numpy.savez('faces.npz', embeddings=d[KEY], subjects={})"
_KINDS = (
    (rb"MATLAB 7\.3|\x89HDF", "an HDF5 file", "d = h5py.File(FILE); " + _SAVED.format("d[OTHER][:].astype(str)")),
    (rb"MATLAB", "a MATLAB file", "d = scipy.io.loadmat(FILE); " + _SAVED.format("d[OTHER].ravel()")),
    (
        rb"\x80[\x02-\x05]|\([dl]p[01]\r?\n",
        "a pickle, which could run code",
        "d = pickle.load(open(FILE, 'rb')); " + _SAVED.format("d[OTHER]") + ", if you trust it",
    ),
    (
        rb"PK\x03\x04.*(\[Content_Types]|xl/|opendocument)|\xd0\xcf\x11\xe0",
        "a spreadsheet",
        "pandas.read_excel(FILE).to_parquet('table.parquet')",
    ),
    (
        rb"PK\x03\x04.{26}[^/]*\.npy|\x93NUMPY",
        "a NumPy file",
        "numpy.savetxt('table.txt', numpy.load(FILE)), or give embeddings the ending .npy or .npz",
    ),
    (rb"PK\x03\x04", "a zip archive", "shutil.unpack_archive(FILE, format='zip')"),
    (rb"BZh\d1AY", "a bzip2 archive", "open('table.txt', 'wb').write(bz2.open(FILE).read())"),
    (rb"\xfd7zXZ", "an xz archive", "open('table.txt', 'wb').write(lzma.open(FILE).read())"),
    (rb"\x1f\x8b", "a gzip archive", "os.rename(FILE, FILE + '.gz')"),
    (rb"PAR1[\x00-\x1f]", "a Parquet file", "os.rename(FILE, 'table.parquet')"),
    (rb"ARROW1", "an Arrow file", "polars.read_ipc(FILE).write_parquet('table.parquet')"),
    (
        rb"SQLite format",
        "an SQLite database",
        "pandas.read_sql(QUERY, sqlite3.connect(FILE)).to_parquet('table.parquet')",
    ),
    (rb".{4}\x00{4}\{", "a safetensors file", "d = safetensors.numpy.load_file(FILE); " + _SAVED.format("d[OTHER]")),
    (
        rb"Ix[A-Z][A-Z\d].{2}\x00\x00",
        "a FAISS index",
        "i = faiss.read_index(FILE); numpy.save('faces.npy', i.reconstruct_n(0, i.ntotal))",
    ),
    (
        rb"\S+ \x00B[FD][VM] ",
        "a Kaldi archive",
        "torch.save({k: torch.tensor(v) for k, v in kaldiio.load_ark(FILE)}, 'faces.pt')",
    ),
    (rb"%PDF|\xff\xd8\xff|\x89PNG", "a picture or a document", ""),
    (rb"version https://git-lfs", "only a pointer to a file in Git LFS", "os.system('git lfs pull')"),
    (
        rb"(?!\xff\xfe|\xfe\xff|.\x00.\x00.\x00[ -~]\x00)(.*?[\x00-\x08]){2}",
        "binary, of no known format",
        "numpy.save('faces.npy', numpy.fromfile(FILE, 'float32').reshape(-1, DIMENSION)), if it holds bare numbers",
    ),
)
"""By their first bytes. Text in UTF-16 is none of these."""


def refuse_binary(path: Path, start: bytes) -> None:
    """Refuses ``path`` by name if its ``start`` is that of any of those kinds."""
    for pattern, kind, line in _KINDS:
        if re.match(pattern, start[:512], re.S):
            remedy = f"convert it in Python: {line}" if line else "name the file that holds the numbers"
            raise InputError(f"{path} is {kind}; {remedy}")
