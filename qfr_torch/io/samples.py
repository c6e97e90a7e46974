"""The one way in for samples, whatever holds them."""

from pathlib import Path

from qfr_torch.base.errors import InputError
from qfr_torch.base.files import PathLike, existing
from qfr_torch.data.names import PHOTO_SUFFIXES
from qfr_torch.data.recipe import Photos
from qfr_torch.data.samples import Samples
from qfr_torch.io.arrays import read_npy, read_npz

# The readers of tables and photos are imported where they are used: their libraries take seconds to load.


def read_samples(
    path: PathLike, *, labels: PathLike | None = None, features: PathLike | None = None, photos: Photos | None = None
) -> Samples:
    """Reads an ``.npz``, an ``.npy``, a table, a folder of photos or one photo.

    Args:
        path: The file or folder; ``docs/formats.md`` describes each kind.
        labels: A table with a row for each row of an ``.npy`` or ``.npz``, in the same order.
        features: A table of more quality measures, joined by name.
        photos: How photos become samples.
    """
    source = existing(path, folder_too=True)
    labels, features = (None if table is None else existing(table) for table in (labels, features))
    if reader := {".npz": read_npz, ".npy": read_npy}.get(source.suffix.lower()):
        samples = reader(existing(source))
    elif labels is not None:
        raise InputError(f"{labels}: labels go with an .npy or .npz file, not with {source}; leave them out")
    else:
        samples = _read_photos_or_table(source, photos or Photos())
    if not len(samples):
        raise InputError(f"{source} has no rows; name a file with at least one image")
    if labels is not None:
        from qfr_torch.io.sample_tables import join_labels

        samples = join_labels(samples, labels)
    if features is not None:
        from qfr_torch.io.feature_tables import join_features

        samples = join_features(samples, features)
    return samples


def _read_photos_or_table(source: Path, photos: Photos) -> Samples:
    if source.is_dir() or source.suffix.lower() in PHOTO_SUFFIXES:
        from qfr_torch.io.folders import list_photos

        listing = list_photos(source)
    else:
        from qfr_torch.io.sample_tables import read_sample_table

        listing = read_sample_table(source)
    if listing.embeddings is not None or "path" not in listing.extra:
        return listing
    from qfr_torch.io.photos import embed_photos

    return embed_photos(listing, photos)
