import struct

import av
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
    kind = Images.infer([str(tmp_path / name)], {})
    pixels = kind.decode(str(tmp_path / name)).astype(int)
    assert pixels.shape[:2] == (16, 24)
    assert abs(pixels - LEVELS[..., None]).max() <= 2


def write_deep(path, levels, format, **options):
    """Pillow cannot write 16-bit colour."""
    height, width, _ = levels.shape
    codec = av.CodecContext.create(path.suffix[1:], "w")
    codec.width, codec.height, codec.pix_fmt, codec.options = width, height, format, options
    frame = av.VideoFrame(width, height, format)
    rows = np.zeros((height, frame.planes[0].line_size // 2), ">u2" if "be" in format else "<u2")
    rows[:, : levels[0].size] = levels.reshape(height, -1)
    frame.planes[0].update(rows.tobytes())
    path.write_bytes(b"".join(map(bytes, [*codec.encode(frame), *codec.encode()])))
    return path


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize(
    ("name", "format", "options"),
    [
        ("a.png", "rgb48be", {}),
        ("a.png", "rgba64be", {}),
        ("a.png", "ya16be", {}),
        ("a.tiff", "rgb48le", {"compression_algo": "raw"}),
        ("a.tiff", "rgba64le", {"compression_algo": "deflate"}),
    ],
)
def test_deep_colour_keeps_its_levels(tmp_path, bits, name, format, options):
    colours = np.random.default_rng(0).integers(256, size=(16, 24, 1 if "y" in format else 3))
    levels = (colours * (2**bits - 1) / 255).round()
    if "a" in format:
        levels = np.dstack([levels, np.full((16, 24), 65535)])
    path = write_deep(tmp_path / name, levels, format, **options)
    for trained_on in (path, Image.new("RGB", (24, 16))):
        assert (Images.infer([trained_on], {}).decode(path) == colours).all()


def test_a_dim_picture_stays_dim_beside_a_bright_one():
    dim, bright = (np.full((4, 4), level, np.uint16) for level in (1023, 4095))
    kind = Images.infer([dim, bright], {})
    assert [kind.decode(one).max() for one in (dim, bright)] == [64, 255]
    assert (kind.decode(LEVELS[6:10, 6:10] * np.uint16(257))[..., 0] == LEVELS[6:10, 6:10]).all()


@pytest.mark.parametrize("ending", ["jpg", "png", "webp"])
def test_a_bad_exif_tag_loses_neither_the_picture_nor_its_turn(tmp_path, ending):
    tags = struct.pack("<HHIIHHI4sHHII", 274, 3, 1, 6, 282, 2, 2, b"7", 296, 3, 1, 2)
    exif = b"Exif\0\0II*\0\x08\0\0\0\3\0" + tags + bytes(4)  # the resolution is a text
    for stored, tags in ((GREY.rotate(90, expand=True), exif), (GREY, b"Exif\0\0no TIFF header")):
        stored.save(path := tmp_path / f"a.{ending}", exif=tags, quality=100, lossless=True)
        assert abs(Images.infer([path], {}).decode(path) - LEVELS[..., None].astype(int)).max() <= 2


def test_a_stack_of_pages_is_refused_and_a_preview_is_not(tmp_path):
    GREY.save(path := tmp_path / "a.tif", save_all=True, append_images=[GREY.reduce(4)])
    assert (Images(1, 16, 24).decode(path)[..., 0] == LEVELS).all()
    GREY.save(path, save_all=True, append_images=[GREY])
    with pytest.raises(UserError, match="several pages"):
        Images(1, 16, 24).decode(path)


@pytest.mark.parametrize("model", ["cnn", "lenet5", "timm:resnet18"])
@pytest.mark.parametrize("size", [(200, 100), (30, 90)])
def test_a_picture_keeps_its_proportions(model, size):
    kind = Images.infer([Image.new("L", (60, 40))], {"model": model})
    pixels = kind.decode(Image.new("L", size, 255))
    left, top, right, bottom = Image.fromarray(pixels[..., 0]).getbbox()
    assert pixels.shape[:2] == (kind.height, kind.width)
    assert (right - left) / (bottom - top) == pytest.approx(size[0] / size[1], rel=0.04)
    assert min(left, top) == 0
    assert (left + right, top + bottom) == pytest.approx((kind.width, kind.height), abs=1)


def test_a_picture_of_the_typical_shape_is_not_padded_for_rounding():
    for width, height in np.random.default_rng(0).integers(70, 900, (40, 2)).tolist():
        white = Image.new("L", (width, height), 255)
        assert Images.infer([white], {}).decode(white).min() == 255
    assert Images(1, 8, 8).decode(Image.new("L", (90, 9), 255)).min() == 255  # as in format 1


def test_one_colour_picture_among_many_makes_the_set_colour():
    pictures = [Image.new("L", (512, 384))] * 999
    assert Images.infer(pictures, {}).describe() == "74×55 pixels in grey, from about 512×384"
    pictures[1] = Image.new("RGB", (512, 384), "red")
    assert Images.infer([*pictures, UserError("It is lost.")], {}).channels == 3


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
    kind = Images.infer([Image.new("RGB", (800, 200))], {})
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
