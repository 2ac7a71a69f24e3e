import gzip
import os
import pickle
import urllib.error

import numpy as np
import pytest
import scipy.io
import torch
import torchvision
from PIL import Image

from ant_nas.common.errors import InputError
from ant_nas.data.images import pixels
from ant_nas.data.images.augment import augment
from ant_nas.data.readers import ReadOptions, pictures, read, standard
from ant_nas.data.settings import AugmentSettings
from tests.support.data import problem_of, stripes, write_class_folders


def assert_examples(examples, x, y):
    np.testing.assert_array_equal(examples.inputs.pixels, x)
    assert list(examples.targets.frame.iloc[:, 0]) == list(y)


def write_idx(folder, x, y, compress=False):
    folder.mkdir(parents=True, exist_ok=True)
    for part, rows in [("train", slice(0, 30)), ("t10k", slice(30, None))]:
        for kind, array in [("images-idx3", x[rows, ..., 0]), ("labels-idx1", y[rows].astype(np.uint8))]:
            content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
            (folder / f"{part}-{kind}-ubyte{'.gz' * compress}").write_bytes(
                gzip.compress(content) if compress else content
            )


@pytest.mark.parametrize(("inner", "compress"), [("", True), ("MNIST/raw", False)])
def test_idx(tmp_path, inner, compress):
    x, y = stripes(40, (6, 9, 1))
    write_idx(tmp_path / inner, x, y, compress)
    source = read(tmp_path, ReadOptions())
    assert_examples(source.train, x[:30], y[:30])
    assert_examples(source.test, x[30:], y[30:])
    damaged = next(tmp_path.rglob("train-images*"))
    damaged.write_bytes(damaged.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"train-images.*damaged or cut short"):
        read(tmp_path, ReadOptions())


def test_cifar_batches_give_arrays_and_nothing_else(tmp_path):
    (x, y), folder = stripes(12, (32, 32, 3)), tmp_path / "cifar-10-batches-py"
    folder.mkdir()
    (folder / "batches.meta").write_bytes(pickle.dumps({"label_names": ["cat", "dog"]}))
    for n, name in enumerate([*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]):
        planes = x[2 * n : 2 * n + 2].transpose(0, 3, 1, 2).reshape(2, -1)
        (folder / name).write_bytes(pickle.dumps({"data": planes, "labels": y[:2].tolist()}, protocol=2))
    assert_examples(read(tmp_path, ReadOptions()).train, x[:10], ["cat", "dog"] * 5)
    (folder / "test_batch").write_bytes(pickle.dumps(os.getcwd))
    with pytest.raises(InputError, match="not a batch of CIFAR-10: it refers to"):
        read(tmp_path, ReadOptions())


def test_npz_in_either_layout(tmp_path):
    x, y = stripes(20)
    np.savez(tmp_path / "one.npz", X=x.transpose(0, 3, 1, 2), y=y)
    np.savez(
        tmp_path / "two.npz", x_train=x[:15], y_train=y[:15], test_images=x[15:], test_labels=y[15:, None]
    )
    np.savez(tmp_path / "odd.npz", foo=x)
    assert_examples(read(tmp_path / "one.npz", ReadOptions()).train, x, y)
    assert_examples(read(tmp_path / "two.npz", ReadOptions()).test, x[15:], y[15:])
    with pytest.raises(InputError, match=r"has the arrays foo\. Name them x and y"):
        read(tmp_path / "odd.npz", ReadOptions())


def write_sarcos(folder):
    for name, n_rows in [("sarcos_inv", 100), ("sarcos_inv_test", 50)]:
        scipy.io.savemat(folder / f"{name}.mat", {name: np.random.default_rng(0).normal(size=(n_rows, 28))})


def test_sarcos_from_both_files_or_from_one(tmp_path):
    write_sarcos(tmp_path)
    both, one = (problem_of(path, study="sarcos") for path in (tmp_path, tmp_path / "sarcos_inv_test.mat"))
    assert (len(both.test), len(one.test), len(one.data.train)) == (50, 10, 32)
    assert (both.data.preprocessing.inputs.shape, both.test.y.shape[1]) == ((21,), 7)


def test_a_standard_set_is_fetched_once(tmp_path, monkeypatch):
    monkeypatch.setenv("ANT_NAS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(standard, "SARCOS_HOME", f"{tmp_path.as_uri()}/")
    write_sarcos(tmp_path)
    first = problem_of(None, study="sarcos")
    (tmp_path / "sarcos_inv.mat").unlink()
    assert problem_of(None, study="sarcos").data.fingerprint() == first.data.fingerprint()


@pytest.mark.parametrize("name", ["mnist", "cifar10"])
def test_without_a_network_the_error_says_how_to_pass_the_data(monkeypatch, name):
    def offline(*_, **__):
        raise urllib.error.URLError("no network")

    monkeypatch.setattr(torchvision.datasets, name.upper(), offline)
    with pytest.raises(InputError, match=f"{name} could not be downloaded.*no network.*pass --data PATH"):
        problem_of(None, study=name)


def test_class_folders_with_parts(tmp_path):
    for part, n in [("Train", 20), ("val", 6), ("test", 8)]:
        write_class_folders(tmp_path / part, n=n)
    problem = problem_of(tmp_path)
    assert (len(problem.data.train), len(problem.data.validation), len(problem.test)) == (20, 6, 8)
    assert problem.data.preprocessing.targets.labels == ("across", "down")


@pytest.mark.parametrize(
    ("train", "test"),
    [("training_set", "test_set"), ("seg_train/seg_train", "seg_test/seg_test"), ("Train", "Test images")],
)
def test_the_parts_go_by_many_names(tmp_path, train, test):
    write_class_folders(tmp_path / train, n=6), write_class_folders(tmp_path / test, n=4)
    source = read(tmp_path, ReadOptions())
    assert (len(source.train), len(source.test)) == (6, 4)
    assert set(source.test.targets.frame["class"]) == {"across", "down"}


def test_a_class_may_be_named_train_and_unknown_parts_get_a_warning(tmp_path, caplog):
    source = read(write_class_folders(tmp_path / "flat", ("car", "train"), n=6), ReadOptions())
    assert set(source.train.targets.frame["class"]) == {"car", "train"}
    assert not caplog.text
    for part in ("lernen", "prüfen"):
        write_class_folders(tmp_path / "deep" / part, n=4)
    read(tmp_path / "deep", ReadOptions())
    assert "subfolders across, down" in caplog.text


def test_half_precision_tensors():
    for dtype in (torch.bfloat16, torch.float16):
        assert read(torch.full((2, 4, 4), 0.5, dtype=dtype), ReadOptions()).train.inputs.pixels.mean() == 0.5


def test_every_way_to_store_a_picture_reads_the_same(tmp_path, caplog):
    grey = np.zeros((8, 12), np.uint8)
    grey[:4], grey[:, :3] = 119, 255
    picture, folder, turned = Image.fromarray(grey), tmp_path / "class", Image.Exif()
    (folder / "deeper").mkdir(parents=True)
    picture.save(folder / "grey.PNG")
    picture.convert("RGB").save(folder / "deeper" / "colour.bmp")
    picture.convert("P").save(folder / "palette.gif")
    Image.fromarray(grey.astype(np.uint16) * 257).save(folder / "deep.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save(folder / "deep.tiff")
    Image.fromarray(np.dstack([grey % 255] * 3 + [np.where(grey == 255, 0, 255)]).astype(np.uint8)).save(
        folder / "clear.png"
    )
    turned[0x0112] = 6
    picture.transpose(Image.Transpose.ROTATE_90).save(folder / "turned.png", exif=turned)
    for stray in (".DS_Store", "Thumbs.db", "._grey.PNG", "broken.jpg"):
        (folder / stray).write_bytes(b"junk")
    (folder / "cut.png").write_bytes((folder / "grey.PNG").read_bytes()[:50])
    images = read(tmp_path, ReadOptions()).train.inputs
    assert len(images.files) == 7
    np.testing.assert_array_equal(images.pixels, np.broadcast_to(grey[..., None], (7, 8, 12, 3)))
    assert "2 broken images: class/broken.jpg (not an image), class/cut.png" in caplog.text


def test_mixed_sizes_take_the_usual_shape_within_the_limit(tmp_path):
    for n, size in enumerate([(400, 200), (400, 200), (30, 90)]):
        Image.new("L", size, 77).save(tmp_path / f"{n}.jpg")
    np.testing.assert_array_equal(
        read(tmp_path, ReadOptions()).train.inputs.pixels, np.full((3, 32, 64, 1), 77)
    )


def test_a_picture_past_the_limit_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "MAX_PIXELS", 99)
    Image.new("L", (10, 10)).save(tmp_path / "huge.png")
    with pytest.raises(InputError, match=r"huge.png \(over the limit of 99 pixels"):
        read(tmp_path, ReadOptions())


def test_images_are_decoded_once_until_one_changes_and_large_sets_stay_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "_MIN_FILES_TO_CACHE", 1)
    monkeypatch.setattr(pixels, "_MAX_BYTES_IN_MEMORY", 100)
    first = read(write_class_folders(tmp_path, n=10), ReadOptions()).train.inputs.pixels
    with monkeypatch.context() as patch:
        patch.setattr(pictures, "_decode", None)
        second = read(tmp_path, ReadOptions()).train.inputs.pixels
    assert isinstance(first, np.memmap)
    assert isinstance(second, np.memmap)
    np.testing.assert_array_equal(first, second)
    Image.new("RGB", (14, 10)).save(tmp_path / "across" / "0000.png")
    assert not read(tmp_path, ReadOptions()).train.inputs.pixels[0].any()


def test_torch_datasets(tmp_path):
    x, y = stripes(10)
    tensors = torch.utils.data.TensorDataset(torch.from_numpy(x).permute(0, 3, 1, 2), torch.from_numpy(y))
    assert_examples(read(tensors, ReadOptions()).train, x, y)
    order = np.argsort(y, kind="stable")
    folder = torchvision.datasets.ImageFolder(write_class_folders(tmp_path, n=10))
    assert_examples(read(folder, ReadOptions()).train, x[order], y[order])
    vectors = torch.utils.data.TensorDataset(torch.randn(30, 4), torch.randn(30, 2))
    assert problem_of(vectors).data.preprocessing.targets.columns == ("target_1", "target_2")


def test_unknown_images_are_not_flipped():
    assert not problem_of(stripes()).study.settings.augment.flip


@pytest.mark.parametrize("flip", [False, True])
def test_each_image_gets_a_shift_and_flip_of_its_own(flip):
    torch.manual_seed(0)
    image = torch.randn(2, 5, 7)
    padded = torch.nn.functional.pad(image, (1, 1, 1, 1), mode="replicate")
    crops = [padded[:, i : i + 5, j : j + 7] for i in range(3) for j in range(3)]
    crops += [crop.flip(2) for crop in crops] * flip
    batch = augment(image.expand(300, -1, -1, -1), AugmentSettings(shift=1, flip=flip))
    assert {tuple(x.flatten().tolist()) for x in batch} == {tuple(x.flatten().tolist()) for x in crops}
