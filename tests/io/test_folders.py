from pathlib import PurePosixPath

import pytest

from qfr_torch import Samples
from qfr_torch.io.folders import with_people


@pytest.mark.parametrize(
    ("files", "people"),
    [
        ("IMG_0001 IMG_0002 DSC_0003", None),
        ("PXL_20230101_101010123 2019-07-04_12.00.01 IMG-20200101-WA0001", None),
        ("2019/a 2019/b 2020/c", None),
        ("DCIM/100CANON/IMG_1 DCIM/101CANON/IMG_1", None),
        ("2019/ann/1 2020/ann/2 2020/bob/1", "ann ann bob"),
        ("train/ann/1 test/bob/1", "ann bob"),
        ("ann/1 ann/IMG_2 unknown/1", "ann ann "),
        ("2019/1 17/1", "2019 17"),
        ("John_Smith John_Doe", "John_Smith John_Doe"),
        ("ann_front ann_side bob_front bob_side", "ann ann bob bob"),
        ("Ann_Lee_0001 Ann_Lee_0002 01-3m", "Ann_Lee Ann_Lee 01"),
    ],
)
def test_a_path_names_a_person_unless_it_plainly_does_not(files, people):
    found = with_people(Samples(names=files.split()), [PurePosixPath(f"{file}.jpg") for file in files.split()])
    assert people == (None if found.subjects is None else " ".join(found.subjects))
