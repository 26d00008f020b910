import numpy as np
import pytest
import torch
from PIL import Image

from netloupe import UserError
from netloupe.data.folders import read_class_folders
from netloupe.data.image.augment import mirroring_is_safe, scale_and_rotate, shift_and_flip
from netloupe.data.image.modality import Images
from netloupe.data.image.readers import SUFFIXES

LEVELS = np.kron(np.array([[0, 85, 170], [255, 170, 85]]), np.ones((8, 8))).astype(np.uint8)
GREY = Image.fromarray(LEVELS)


def turned(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    GREY.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif, quality=100)


def see_through(path):
    ink = np.stack([0 * LEVELS, 255 - LEVELS], -1)
    Image.fromarray(ink).convert("RGBA").save(path)


FORMS = {
    "grey.png": GREY.save,
    "colour.BMP": GREY.convert("RGB").save,
    "palette.gif": GREY.convert("P").save,
    "cmyk.tiff": GREY.convert("CMYK").save,
    "16-bit.png": Image.fromarray(LEVELS.astype(np.uint16) * 257).save,
    "12-bit.tif": Image.fromarray((LEVELS * (4095 / 255)).astype(np.uint16)).save,
    "float.tif": Image.fromarray(LEVELS / np.float32(255)).save,
    "alpha.png": see_through,
    "turned.jpg": turned,
    "turned.png": turned,
    "turned.tiff": lambda path: GREY.transpose(Image.Transpose.ROTATE_90).save(
        path, tiffinfo={274: 6}
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_a_picture_gives_the_same_pixels(tmp_path, name):
    FORMS[name](tmp_path / name)
    kind = Images.survey([str(tmp_path / name)], {})
    pixels = kind.decode(str(tmp_path / name)).astype(int)
    assert pixels.shape[:2] == (16, 24)
    assert abs(pixels - LEVELS[..., None]).max() <= 2


def test_paths_bytes_pictures_and_arrays_decode_alike(tmp_path):
    GREY.save(tmp_path / "a.png")
    inputs = [
        tmp_path / "a.png",
        (tmp_path / "a.png").read_bytes(),
        GREY,
        LEVELS,
        LEVELS[..., None],
    ]
    for input in inputs:
        assert (Images(1, 16, 24).decode(input)[..., 0] == LEVELS).all()


def test_large_pictures_shrink_and_keep_their_shape():
    kind = Images.survey([Image.new("RGB", (800, 200))], {})
    assert (kind.channels, kind.height, kind.width) == (3, 32, 128)


@pytest.mark.parametrize("keep", [0, 20, 60])
def test_a_damaged_file_is_named(tmp_path, keep):
    GREY.save(tmp_path / "a.png")
    (tmp_path / "a.png").write_bytes((tmp_path / "a.png").read_bytes()[:keep])
    with pytest.raises(UserError, match=r"a\.png"):
        Images(1, 16, 24).decode(tmp_path / "a.png")


def test_class_folders_pass_over_clutter_and_name_strays(tmp_path, caplog):
    names = ["01/a.PNG", "01/deep/b.jpg", "01/.DS_Store", "01/._a.png", "01/notes.txt", "NA/c.png"]
    for name in [*names, "empty/Thumbs.db", "__MACOSX/01/a.png"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "NA/loop").symlink_to(tmp_path / "NA")
    assert [e.target for e in read_class_folders(tmp_path, SUFFIXES, "images")] == [
        "01",
        "01",
        "NA",
    ]
    assert "notes.txt" in caplog.text
    assert str(tmp_path / "empty") in caplog.text


def test_a_crop_is_the_picture_moved_by_at_most_a_sixteenth():
    torch.manual_seed(0)
    picture = torch.randint(0, 256, (1, 3, 32, 48), dtype=torch.uint8)
    padded = torch.nn.functional.pad(picture, (3, 3, 2, 2), mode="replicate")[0]
    crops = [padded[:, y : y + 32, x : x + 48] for y in range(5) for x in range(7)]
    results = shift_and_flip(picture.expand(400, -1, -1, -1), shift=1 / 16, flip=False)
    assert len({next(i for i, c in enumerate(crops) if c.equal(r)) for r in results}) == 35
    flipped = shift_and_flip(picture.expand(50, -1, -1, -1), shift=0, flip=True)
    assert {(r.equal(picture[0]), r.equal(picture[0].flip(-1))) for r in flipped} == {
        (1, 0),
        (0, 1),
    }


def test_rotation_keeps_a_disc_round_in_an_oblong_picture():
    y, x = torch.meshgrid(torch.arange(40) - 19.5, torch.arange(120) - 59.5, indexing="ij")
    disc = (-(x**2 + y**2) / 50).exp().expand(20, 1, -1, -1)
    torch.manual_seed(0)
    assert (scale_and_rotate(disc, scale=False, rotate=True) - disc).abs().max() < 0.02
    areas = scale_and_rotate(disc, scale=True, rotate=False).sum((1, 2, 3)) / disc[0].sum()
    assert 1 / 1.45 < areas.min() < 0.9 < 1.1 < areas.max() < 1.45


def test_mirroring_is_safe_only_once_every_class_is_known_both_ways():
    labels = torch.arange(4).repeat(100)
    swapped, confused = torch.tensor([0, 1, 3, 2])[labels], labels.clamp(max=2)
    assert mirroring_is_safe(labels, labels, labels) is True
    assert mirroring_is_safe(labels, labels, swapped) is False
    assert mirroring_is_safe(labels, confused, confused) is None
