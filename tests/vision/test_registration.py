"""The warps and the measures, against OpenCV and against pictures whose answers are known."""

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from skimage.transform import SimilarityTransform
from torchvision.transforms.v2.functional import gaussian_blur

from qfr_torch.vision import measures, registration
from qfr_torch.vision.description import describe
from qfr_torch.vision.embedders import PIXELS, Embedder
from qfr_torch.vision.faces import located_face
from qfr_torch.vision.images import AcquisitionError
from qfr_torch.vision.landmarks import Landmarks, read_landmarks

ARCFACE = np.array([[38.29, 51.70], [73.53, 51.50], [56.03, 71.74], [41.55, 92.37], [70.73, 92.20]])
FIVE = np.array([121 + 130j, 178 + 141j, 147 + 168j, 116 + 195j, 164 + 206j])
PROFILE = np.array([150 + 130j, 158 + 131j, 181 + 160j, 152 + 188j, 160 + 189j])


@pytest.fixture(scope="module")
def photo():
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (20, 20, 3), np.uint8)).resize((320, 320))


def xy(points):
    return np.stack([points.real, points.imag], axis=-1).astype(np.float32)


def similarity(source, target):
    """The 2 × 3 least-squares similarity, from its linear equations."""
    rows = np.array([row for x, y in source for row in ([x, -y, 1, 0], [y, x, 0, 1])])
    a, b, dx, dy = np.linalg.lstsq(rows, np.ravel(target), rcond=None)[0]
    return np.array([[a, -b, dx], [b, a, dy]])


def shown(photo, landmarks, size, *, on_eyes=False, perturb=False, device="cpu"):
    """Samples whose embeddings are the very pixels that an embedder is shown."""
    embedder = Embedder("shown", lambda faces: faces.flatten(1), size, on_eyes)
    return describe(
        [located_face(photo, Landmarks.of_five(landmarks), size[0])], embedder, 5, perturb=perturb, device=device
    )


def assert_same_picture(ours, theirs):
    assert np.abs(ours.numpy().reshape(theirs.shape) - theirs).mean() < 1


@pytest.mark.parametrize(("zoom", "side"), [(1, 112), (3, 112), (1, 160), (2, 96)])
@pytest.mark.parametrize("five", [FIVE, PROFILE], ids=["frontal", "profile"])
def test_a_network_is_shown_the_standard_crop(zoom, side, five, photo, device):
    matrix = SimilarityTransform.from_estimate(xy(five), (ARCFACE + 0.5) * side / 112 - 0.5).params[:2]
    expected = cv2.warpAffine(np.asarray(photo), matrix, (side, side))
    large = photo.resize((320 * zoom, 320 * zoom))
    landmarks = (five + 0.5 + 0.5j) * zoom - 0.5 - 0.5j
    assert_same_picture(shown(large, landmarks, (side, side), device=device).embeddings, expected.transpose(2, 0, 1))


def test_registration_and_its_24_perturbations_follow_the_eyes(photo, device):
    samples = shown(photo, FIVE, (64, 49), on_eyes=True, perturb=True, device=device)
    pixel = (FIVE[1] - FIVE[0]) / 24
    steps = [0, pixel, -pixel, 1j * pixel, -1j * pixel]
    moves = [np.array([left, right]) for left in steps for right in steps]
    for ours, move in zip([samples.embeddings[0], *samples.perturbed[0]], moves, strict=True):
        matrix = similarity(xy(FIVE[:2] + move), [[12, 20], [36, 20]])
        assert_same_picture(ours, cv2.warpAffine(np.asarray(photo.convert("L")), matrix, (49, 64)))


def test_appearance_is_the_affine_warp_from_eyes_and_chin(photo):
    landmarks = np.full(68, FIVE[2])
    landmarks[36:42], landmarks[42:48], landmarks[48], landmarks[54], landmarks[8] = *FIVE[[0, 1, 3, 4]], 122 + 240j
    eye_row = 64 * 0.35 / 1.35 - 0.5
    matrix = cv2.getAffineTransform(
        xy(landmarks[[36, 42, 8]]), np.float32([[15.5, eye_row], [47.5, eye_row], [31.5, 63.5]])
    )
    expected = cv2.warpAffine(np.asarray(photo.convert("L")), matrix, (64, 64)).reshape(32, 2, 32, 2).mean((1, 3))
    assert_same_picture(
        255 * describe([located_face(photo, Landmarks(landmarks, np.append(FIVE, landmarks[8])))], None, 0).appearance,
        expected,
    )


def test_pixels_do_not_depend_on_the_exposure():
    faces = torch.randint(0, 100, (1, 1, *registration.REGISTERED), generator=torch.Generator().manual_seed(0)).float()
    torch.testing.assert_close(PIXELS(2 * faces + 30), PIXELS(faces))


def test_size_and_pose_are_measured_in_the_photo(photo):
    upright = 60 * np.array([-0.5, 0.5, 0.2 + 0.5j, -0.4 + 1j, 0.4 + 1j])
    samples = describe([located_face(photo, Landmarks.of_five(upright * np.exp(0.3j) + 150 + 150j))], None, 5)
    expected = {"log_eye_distance": np.log(60), "yaw": 0.2, "pitch": 0.5, "roll": 0.3, "mouth_width": 0.8}
    assert {name: samples.column(name).item() for name in expected} == pytest.approx(expected, abs=1e-5)


def test_photometry_finds_known_noise_blur_and_exposure():
    noisy = 0.5 + 0.05 * torch.randn(1, 112, 112, generator=torch.Generator().manual_seed(0))
    halves = torch.cat([torch.zeros(1, 112, 56), torch.ones(1, 112, 56)], dim=2)
    found = measures.photometry(torch.cat([noisy, gaussian_blur(noisy, [5, 5]), halves]))
    assert found["log_noise"][0].exp() == pytest.approx(0.05, rel=0.03)
    laplacian = cv2.Laplacian(noisy[0].numpy(), cv2.CV_32F)[1:-1, 1:-1]
    assert found["log_sharpness"][0].exp() == pytest.approx(laplacian.std(), rel=1e-2)
    assert found["log_gradient"][1] < found["log_gradient"][0] - 1
    expected = {
        "brightness": 0.5,
        "contrast": 0.5,
        "entropy": 1,
        "dark_fraction": 0.5,
        "bright_fraction": 0.5,
        "asymmetry": 2,
    }
    assert {name: found[name][2].item() for name in expected} == pytest.approx(expected, rel=1e-3)


def write_pts(path, points):
    lines = "".join(f"{point.real + 1} {point.imag + 1}\r\n" for point in points)
    path.write_text(f"version: 1\r\nn_points: {len(points)}\r\n{{\r\n{lines}}}\r\n")
    return path


def ring(centre, count):
    return centre + 10 * np.exp(2j * np.pi * np.arange(count) / count)


def sixty_eight(order):
    """A face with its eyes, nose and mouth at ``FIVE``."""
    points, nose = ring(150 + 200j, 68), FIVE[2] + np.linspace(-15, 15, 11)
    if order == "ibug":
        points[27:36], points[36:42], points[42:48] = nose[:9], ring(FIVE[0], 6), ring(FIVE[1], 6)
    else:
        points[27:32], points[32:37], points[37:48] = ring(FIVE[0], 5), ring(FIVE[1], 5), nose
    points[[30 if order == "ibug" else 67, 48, 54]] = FIVE[2:]
    return points


def test_landmark_files_count_pixels_in_their_own_ways(tmp_path):
    (tmp_path / "a.asf").write_text("# points\n58\n" + "0 4 0.1 0.4 0 0 1\n0 4 0.1 0.4 0 0 1 0 0 0\n" * 29 + "a.jpg\n")
    (tmp_path / "a.pos").write_text("30 21 10 20\n")
    assert read_landmarks(tmp_path / "a.asf", (100, 50)).points.tolist() == [10 + 20j] * 58
    assert read_landmarks(tmp_path / "a.pos", (100, 50)).keypoints[:2].tolist() == [10 + 20j, 30 + 21j]


@pytest.mark.parametrize(
    ("points", "kept"),
    [
        (sixty_eight("ibug"), 68),
        (sixty_eight("xm2vts"), 5),
        (np.r_[sixty_eight("xm2vts"), ring(FIVE[0], 8)], 5),
        (FIVE, 5),
    ],
)
def test_a_pts_file_is_read_in_its_own_order(points, kept, tmp_path):
    found = read_landmarks(write_pts(tmp_path / "a.pts", points), (320, 320))
    np.testing.assert_allclose(found.keypoints[:5], FIVE)
    assert len(found.points) == kept


@pytest.mark.parametrize(
    "points", [ring(FIVE[2], 20), FIVE[[1, 0, 2, 4, 3]], FIVE[[0, 1, 3, 4, 2]], sixty_eight("ibug")[::-1]]
)
def test_a_pts_file_in_an_unknown_order_is_not_guessed_at(points, tmp_path):
    with pytest.raises(AcquisitionError, match="order that is not known"):
        read_landmarks(write_pts(tmp_path / "a.pts", points), (320, 320))
