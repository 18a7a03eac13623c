import numpy as np
import pytest
from PIL import Image
from tiny_networks import SIDE, output, write_network

from sfdl_dask import InputError
from sfdl_dask.data.networks import running, sface
from sfdl_dask.data.networks.alignment import aligned, aligned_crop
from sfdl_dask.data.networks.files import find_network
from sfdl_dask.data.networks.hub import PUBLISHED
from sfdl_dask.data.networks.running import LANDMARKS, embed
from sfdl_dask.kernels.images import unit_rows

CROPS = np.random.default_rng(0).integers(0, 256, (3, SIDE, SIDE, 3), np.uint8)
PLANES = CROPS.transpose(0, 3, 1, 2) / 255


@pytest.mark.parametrize(
    ("options", "made", "fed"),
    [
        ("", {}, 2 * PLANES - 1),
        (":bgr:0..1", {}, PLANES[:, ::-1]),
        (":-128..127", {"shape": ("n", 3, SIDE, SIDE)}, 255 * PLANES - 128),
        ("", {"scales_itself": True}, PLANES),
        (":0..1", {"shape": (1, SIDE, SIDE, 3)}, CROPS / 255),
    ],
)
def test_a_network_is_fed_as_its_file_and_options_say(tmp_path, options, made, fed):
    network = find_network(write_network(tmp_path / "tiny.onnx", **made) + options)
    np.testing.assert_allclose(embed(network, CROPS), output(fed), rtol=1e-4, atol=1e-3)


def test_a_network_for_grey_gets_the_luma(tmp_path):
    network = find_network(write_network(tmp_path / "grey.onnx", shape=(1, 1, SIDE, SIDE)))
    expected = output(CROPS @ [0.299, 0.587, 0.114] / 127.5 - 1, channels=1)
    np.testing.assert_allclose(embed(network, CROPS), expected, atol=1e-3)


def test_other_files_are_refused(tmp_path, networks):
    (tmp_path / "text.onnx").write_text("<html>Sign in</html>")
    for path in (tmp_path / "text.onnx", networks / PUBLISHED["yunet"].file):
        with pytest.raises(InputError, match="not an ONNX network that turns one image into"):
            embed(find_network(str(path)), CROPS)


@pytest.fixture
def faces(shared):
    paths = sorted(shared.glob("data/cctv/*/mugshot.jpg"))[:7]
    return np.array([Image.open(path).resize((112, 112)) for path in paths])


@pytest.mark.parametrize("own_kernels", [True, False])
def test_sface_equals_opencvs(networks, faces, monkeypatch, own_kernels):
    cv2 = pytest.importorskip("cv2")
    theirs = cv2.FaceRecognizerSF.create(str(networks / PUBLISHED["sface"].file), "")
    expected = np.vstack([theirs.feature(face[..., ::-1].copy()).copy() for face in faces])
    monkeypatch.setattr(sface, "suits_this_processor", lambda: own_kernels)
    monkeypatch.setattr(running, "_runner", running._runner.__wrapped__)
    found = embed(find_network("sface"), faces)
    np.testing.assert_allclose(found, expected, atol=5e-4 if own_kernels else 2e-5)
    np.testing.assert_array_equal(embed(find_network("sface"), faces[2:3]), found[2:3])


@pytest.mark.parametrize("scale", [0.7, 1.0, 3.3])
def test_landmarks_land_on_their_places(scale):
    turn = scale * np.exp(0.3j)
    placed = turn * (LANDMARKS @ [1, 1j]) + 150 + 20j
    y, x = np.mgrid[:500, :500]
    spots = sum(np.exp(-(np.abs(x + 1j * y - z) ** 2) / (18 * scale**2)) for z in placed)
    crop = aligned(np.uint8(250 * spots), np.column_stack([placed.real, placed.imag]))
    grid = (x + 1j * y)[:112, :112]
    for wanted in LANDMARKS @ [1, 1j]:
        assert abs(np.average(grid, weights=crop * (abs(grid - wanted) < 10)) - wanted) < 0.1


def test_a_face_gives_nearly_the_same_embedding_however_it_was_cropped(networks, faces):
    yunet, network = find_network("yunet"), find_network("sface")
    loose, tight = faces[:3], faces[:3, 20:104, 10:94]
    rows = [unit_rows(embed(network, [aligned_crop(c, yunet) for c in v])) for v in (loose, tight)]
    assert np.diag(rows[0] @ rows[1].T).min() > 0.8
    blank = np.zeros((40, 30), np.uint8)
    assert not aligned_crop(blank, yunet).any()
