"""Training without labels, clustering and the audit, on the research data. Prints Markdown tables.

    python -m benchmarks.people [TABLE ...]

``QFR_DATA`` names the data. False match rates are multiples of their target.
"""

import warnings

import numpy as np
import torch.nn.functional as F
from scipy.cluster.hierarchy import fcluster, linkage

from benchmarks.bilinear_service import FMR, Rows, folds, judge, models, places, plain, print_tables
from benchmarks.elsewhere import pack, with_wrong_labels
from qfr_torch import Samples, cluster, fit
from qfr_torch.people.audit import list_findings


def bcubed_error(people: np.ndarray, clusters: np.ndarray) -> float:
    """1 − BCubed's F. An image with the cluster −1 stands alone."""
    clusters = np.where(clusters < 0, -1 - np.arange(len(clusters)), clusters)

    def sizes(*labels: np.ndarray) -> np.ndarray:
        codes = np.column_stack([np.unique(each, return_inverse=True)[1] for each in labels])
        _, inverse, counts = np.unique(codes, axis=0, return_inverse=True, return_counts=True)
        return counts[inverse]

    precision, recall = (np.mean(sizes(people, clusters) / sizes(each)) for each in (clusters, people))
    return float(1 - 2 * precision * recall / (precision + recall))


def best_cut_error(samples: Samples) -> float:
    """That of average linkage on the cosine, at the cut that the labels show to be best."""
    tree = linkage(F.normalize(samples.embeddings.float()).numpy(), "average", "cosine")
    return min(bcubed_error(samples.subjects, fcluster(tree, cut, "distance")) for cut in np.arange(0.2, 1, 0.01))


def without_labels() -> Rows:
    """Trained without labels, on unseen people"""
    yield ["pack", "EER ÷ raw", "FMR for 0.1%", "one image a person: EER ÷ raw", "its FMR"]
    for name in ("cfp", "lfw_mixed", "muct_mixed", "yaleb", "frmdb"):
        (trainings, tests), row = folds(name), []
        singles = [each[places(each) == 0] for each in trainings]
        for given in (trainings, singles)[: 1 + (len(singles[0]) >= 100)]:
            found = judge([fit(each.replace(subjects=None)) for each in given], tests)
            row += [found.eer / plain(name, "raw").eer, found.accepted.mean() / FMR]
        yield [name, *row, *[""] * (4 - len(row))]


def clustering() -> Rows:
    """1 − BCubed F on unseen people, as the mean of five folds"""
    yield ["pack", "`cluster`", "the cosine at its best cut", "ratio"]
    for name in ("cfp", "lfw_mixed", "muct_mixed", "frmdb"):
        tests = folds(name)[1]
        ours = np.mean(
            [
                bcubed_error(test.subjects, cluster(model, test.replace(subjects=None)))
                for model, test in zip(models(name), tests, strict=True)
            ]
        )
        theirs = np.mean([best_cut_error(test) for test in tests])
        yield [name, ours, theirs, ours / theirs]


def auditing() -> Rows:
    """With 2% of the labels shuffled"""
    yield ["pack", "wrong labels that are named", "named labels that are wrong"]
    for name in ("cfp", "muct_mixed"):
        shuffled = with_wrong_labels(pack(name), 0.02)
        wrong = set(shuffled.names[shuffled.subjects != pack(name).subjects])
        named = {each.name for each in list_findings(shuffled) if each.finding == "wrong_label"}
        yield [name, len(wrong & named) / len(wrong), len(wrong & named) / len(named)]


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "training takes only|None of the")
    print_tables([without_labels, clustering, auditing], digits=3)
