"""The one way in for samples, whatever holds them."""

from dataclasses import replace
from pathlib import Path

from qfr_torch.base.errors import InputError
from qfr_torch.base.files import PathLike, existing
from qfr_torch.data.names import PHOTO_SUFFIXES
from qfr_torch.data.recipe import Photos
from qfr_torch.data.samples import Samples
from qfr_torch.io.arrays import read_npy, read_npz
from qfr_torch.io.folders import list_photos
from qfr_torch.io.nested import read_json, read_torch
from qfr_torch.io.packs import is_pack, read_pack
from qfr_torch.io.roles import Choices

# The readers of tables and photos are imported where they are used: their libraries take seconds to load.

_OF_ARRAYS = {".npz": read_npz, ".pt": read_torch, ".pth": read_torch, ".json": read_json, ".jsonl": read_json}


def read_samples(
    path: PathLike,
    *,
    labels: PathLike | None = None,
    features: PathLike | None = None,
    photos: Photos | None = None,
    columns: Choices | None = None,
    partly_labelled: bool = False,
) -> Samples:
    """Reads arrays, a table, a folder of photos, one photo or a pack of them.

    Args:
        path: The file or folder; ``docs/formats.md`` describes each kind.
        labels: A table with a row for each image: under its name, or else in the same order.
        features: A table of more quality measures, joined by name.
        photos: How photos become samples.
        columns: Which column has a role, as in ``{"subject": "id"}``, where the file leaves that open.
        partly_labelled: Whether ``labels`` only gives some of the faces a subject. It may then name a photo's second
            face, as in ``party#2``.
    """
    if labels is not None:
        from qfr_torch.io.sample_tables import join_labels
    source, photos = existing(path, folder_too=True), photos or Photos()
    labels, features = (None if table is None else existing(table) for table in (labels, features))
    # Beside a table of labels, only the embedding is looked for in the file itself.
    own = columns if labels is None else {"embedding": (columns or {}).get("embedding")}
    images = read_pack(source).images if is_pack(source) else None
    samples = _read(source, own) if images is None else Samples(names=range(len(images)))
    if not len(samples):
        raise InputError(f"{source} has no rows; name a file with at least one image")
    if labels is not None and not partly_labelled:
        samples = join_labels(samples, labels, columns)
    is_table = source.suffix.lower() not in (".npy", *_OF_ARRAYS)
    if images is not None or (is_table and samples.embeddings is None and "path" in samples.extra):
        from qfr_torch.io.photos import embed_photos

        samples = embed_photos(
            samples, photos if images is None else replace(photos, detector={"name": "none"}), images
        )
    if labels is not None and partly_labelled:
        samples = join_labels(samples, labels, columns, partly=True)
    if features is not None:
        from qfr_torch.io.feature_tables import join_features

        samples = join_features(samples, features)
    return samples


def _read(source: Path, columns: Choices | None) -> Samples:
    suffix = source.suffix.lower()
    if source.is_dir() or suffix in PHOTO_SUFFIXES:
        return list_photos(source)
    if suffix == ".npy":
        return read_npy(source)
    if suffix in _OF_ARRAYS:
        return _OF_ARRAYS[suffix](source, columns)
    from qfr_torch.io.sample_tables import read_sample_table

    return read_sample_table(source, columns)
