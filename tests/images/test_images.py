import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from cli.running import refused, run
from PIL import ExifTags, Image, ImageCms
from sklearn.datasets import load_sample_image
from sklearn.metrics import adjusted_rand_score

import covey
from covey.images.files import read_picture

PHOTO = np.ascontiguousarray(load_sample_image("china.jpg")[::6, ::6])
GREYS = np.uint8([[0, 60], [130, 255]])


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(name, mode="RGB"):
    with Image.open(name) as picture:
        return np.asarray(picture.convert(mode))


def error(pixels):
    return np.mean((np.asarray(pixels, float) - PHOTO) ** 2)


def test_each_pixel_gets_its_nearest_colour_from_a_palette_better_than_pillows():
    labels, palette = covey.reduce_colours(PHOTO, 8)
    distances = ((PHOTO[..., None, :].astype(int) - palette) ** 2).sum(axis=-1)
    np.testing.assert_array_equal(np.take_along_axis(distances, labels[..., None], 2)[..., 0], distances.min(axis=-1))
    assert (np.diff(np.bincount(labels.ravel())) <= 0).all()
    assert error(palette[labels]) < error(Image.fromarray(PHOTO).quantize(8, kmeans=1).convert("RGB"))


@pytest.mark.parametrize(("name", "k"), [("out.png", 5), ("out.webp", 5), ("out.TIFF", 5), ("many.png", 300)])
def test_the_file_has_k_colours(name, k):
    Image.fromarray(PHOTO).save("in.png")
    run(f"image in.png -k {k} --out {name} --labels --effort 0.1")
    assert len(np.unique(read(name).reshape(-1, 3), axis=0)) == k
    assert np.unique(np.load(Path(name).with_suffix(".npy"))).tolist() == list(range(k))


@pytest.mark.parametrize("name", ["in.jpg", "in.tiff", "in.png"])
def test_rotation_is_applied_and_location_left_behind(name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Artist] = 6, "private words"
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N", ExifTags.GPS.GPSAreaInformation: b"private words"}
    Image.fromarray(PHOTO).save(name, exif=exif.tobytes())
    assert b"private words" in Path(name).read_bytes()
    for out in "out.png", "out.webp", "out.tiff":
        run(f"image {name} -k 8 --out {out}")
        assert error(np.rot90(read(out))) < 400
        assert b"private words" not in Path(out).read_bytes()


@pytest.mark.parametrize(
    "picture",
    [
        Image.fromarray(GREYS),
        Image.fromarray(GREYS).convert("P"),
        Image.fromarray(GREYS).convert("LA"),
        Image.fromarray(GREYS).convert("CMYK"),
        Image.fromarray(GREYS.astype(np.uint16) * 257),
        Image.fromarray((GREYS.astype(np.uint16) * 257).astype(">u2")),
        Image.fromarray(GREYS.astype(np.float32) / 255),
    ],
    ids=lambda picture: picture.mode,
)
def test_every_mode_and_fewer_colours_than_k(picture):
    picture.save("in.tiff")
    assert "4 colours in 2 x 2 pixels; the picture has too few for 16" in run("image in.tiff").stdout
    np.testing.assert_array_equal(read("in-16.png"), np.dstack([GREYS] * 3))
    run("image in.tiff --regions")
    np.testing.assert_array_equal(read("in-16.png", "L"), GREYS)


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize("name", ["in.tiff", "in.png"])
def test_a_scan_that_uses_few_of_its_16_bits(bits, name):
    Image.fromarray((GREYS / 255 * (2**bits - 1)).round().astype(np.uint16)).save(name)
    np.testing.assert_array_equal(read_picture(Path(name))[..., 0], GREYS)


def test_a_12_bit_colour_scan():
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    row = b"\0" + np.array([4095, 0, 0, 0, 2048, 4095], ">u2").tobytes()
    chunks = b"IHDR" + struct.pack(">IIBBBBB", 2, 1, 16, 2, 0, 0, 0), b"IDAT" + zlib.compress(row), b"IEND"
    Path("in.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)))
    np.testing.assert_allclose(read_picture(Path("in.png"))[0], [[255, 0, 0], [0, 128, 255]], atol=9)


@pytest.mark.parametrize(
    "tags",
    [
        [(274, 3, 1, b"\6\0\0\0"), (282, 2, 3, b"72\0\0")],
        [(274, 3, 1, b"\6\0\0\0"), (271, 3, 2, b"\1\0\2\0")],
        [(274, 2, 2, b"6\0\0\0")],
        [(274, 1, 1, b"\6\0\0\0")],
    ],
    ids=["resolution as text", "maker as numbers", "rotation as text", "rotation as a byte"],
)
def test_a_mistyped_exif_tag_does_not_stop_the_rotation(tags):
    entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)
    Image.fromarray(PHOTO).save("in.jpg", exif=exif, dpi=(72, 72))
    np.testing.assert_array_equal(read_picture(Path("in.jpg")), np.rot90(read("in.jpg"), -1))


def test_a_colour_profile_is_applied():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    Image.new("RGB", (2, 2), "red").save("in.png", icc_profile=swapped)
    run("image in.png --out out.png")
    np.testing.assert_allclose(read("out.png")[0, 0], [0, 0, 255], atol=2)


@pytest.mark.parametrize("option", ["", "--regions"])
def test_transparency_is_kept_and_what_it_hides_takes_no_colour(option):
    pixels = np.zeros((8, 12, 4), np.uint8)
    pixels[:, :2], pixels[:, 2:4], pixels[:, 4:] = (255, 0, 0, 255), (0, 0, 255, 255), (0, 255, 0, 0)
    pixels[0, 0, 3] = 128
    Image.fromarray(pixels).save("in.png")
    run(f"image in.png -k 2 --out out.png --labels {option}")
    out = read("out.png", "RGBA")
    np.testing.assert_array_equal(out[:, :4], pixels[:, :4])
    assert not out[:, 4:, [1, 3]].any()
    np.testing.assert_array_equal(np.load("out.npy") < 0, pixels[..., 3] == 0)


def test_a_transparent_colour_in_a_palette():
    Image.fromarray(GREYS).convert("P").save("in.png", transparency=60)
    run("image in.png --out out.png")
    assert read("out.png", "RGBA")[..., 3].tolist() == [[255, 0], [255, 255]]


@pytest.mark.parametrize("working_pixels", [10**6, 1000])
def test_regions_part_equal_colours_and_absorb_specks(working_pixels, monkeypatch):
    monkeypatch.setattr("covey.images.colours.WORKING_PIXELS", working_pixels)
    truth = np.repeat([0, 1, 2], [30, 30, 29]) + np.zeros((31, 1), int)
    pixels = np.uint8([[200, 30, 30], [30, 30, 200], [200, 30, 30]])[truth]
    pixels[5, 5] = pixels[0, 40]
    assert adjusted_rand_score(truth.ravel(), covey.find_regions(pixels, 3).labels.ravel()) == 1


def test_outline():
    Image.fromarray(np.uint8([[100] * 4 + [200] * 4] * 2)).save("in.png")
    run("image in.png -k 2 --outline --out out.png")
    assert read("out.png", "L")[0].tolist() == [100] * 4 + [20] + [200] * 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.png --out in.png", "would overwrite the input"),
        ("in.png --out link.png", "would overwrite the input"),
        ("in.png --out out.jpg", "keep the colours exact"),
        ("in.png --compactness 3", "only with --regions"),
        ("half.png", "damaged"),
        ("text.png", "not a picture"),
        ("clear.png", "wholly transparent"),
        ("huge.png", "over 250,000,000 pixels"),
        ("absent.png", "No such file"),
    ],
)
def test_bad_input(arguments, message):
    Image.fromarray(PHOTO).save("in.png")
    Image.new("RGBA", (3, 3)).save("clear.png")
    whole = Path("in.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + whole[24:29]
    Path("huge.png").write_bytes(whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:])
    Path("half.png").write_bytes(whole[:2000])
    Path("text.png").write_text("x,y\n1,2\n")
    Path("link.png").hardlink_to("in.png")  # a symbolic link needs a privilege on Windows
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in refused(f"image {arguments}")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_sort_and_a_table_of_all_colours_give_the_same_painting(monkeypatch):
    pixels = np.random.default_rng(0).integers(256, size=(30, 40, 4), dtype=np.uint8) & 0xE1
    by_sorting = covey.reduce_colours(pixels, 5)
    monkeypatch.setattr("covey.images.colours._MAX_SORTED", 0)
    for ours, theirs in zip(covey.reduce_colours(pixels, 5), by_sorting, strict=True):
        np.testing.assert_array_equal(ours, theirs)
