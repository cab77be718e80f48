"""Picture files: read as a viewer shows them, and written with nothing but their pixels."""

import io
import struct
import warnings
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from covey.images.colours import Painting

MAX_PIXELS = 250_000_000
_READ = (
    "JPEG",
    "PNG",
    "WEBP",
    "AVIF",
    "TIFF",
    "GIF",
    "BMP",
    "PPM",
    "JPEG2000",
)  # Pillow opens some others by Ghostscript
_TIFF = {"compression": "tiff_adobe_deflate"}
_WRITTEN: dict[str, dict] = {".png": {}, ".webp": {"lossless": True}, ".tif": _TIFF, ".tiff": _TIFF}
_WEBP_SIDE = 16_383
_SENSOR_BITS = 8, 10, 12, 14, 16
_UPRIGHT = {
    "2": Image.Transpose.FLIP_LEFT_RIGHT,
    "3": Image.Transpose.ROTATE_180,
    "4": Image.Transpose.FLIP_TOP_BOTTOM,
    "5": Image.Transpose.TRANSPOSE,
    "6": Image.Transpose.ROTATE_270,
    "7": Image.Transpose.TRANSVERSE,
    "8": Image.Transpose.ROTATE_90,
}


def read_picture(path: Path) -> np.ndarray:
    """Upright 8-bit sRGB pixels, with a fourth channel only if some are not opaque."""
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    with path.open("rb") as file, warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
        try:
            picture = Image.open(file, formats=_READ)
            if getattr(picture, "is_animated", False) and picture.format != "MPO":  # Phones add a preview to a JPEG.
                warnings.warn(f"{path.name} has several frames; only the first is used.", stacklevel=2)
            has_deep_colour = picture.mode == "RGB" and any(";16" in str(tile.args) for tile in picture.tile)
            picture.load()
            turn = _turn(picture)
        except (Image.DecompressionBombWarning, Image.DecompressionBombError):
            raise ValueError(f"{path.name} has over {MAX_PIXELS:,} pixels; scale it down first.") from None
        except UnidentifiedImageError:
            raise ValueError(f"Cannot read {path.name}: it is not a picture in {', '.join(_READ)}.") from None
        except (OSError, SyntaxError, ValueError, EOFError, TypeError, struct.error) as error:
            raise ValueError(f"Cannot read {path.name}: it is damaged ({error}).") from error
    profile = picture.info.get("icc_profile")
    plain = _eight_bit(picture) if picture.mode[0] in "IF" else picture
    if has_deep_colour:
        plain = _brightened(plain)
    opacity = plain.convert("RGBA").getchannel("A") if plain.has_transparency_data else None
    plain = _as_srgb(plain, profile)
    if opacity is not None and opacity.getextrema() != (255, 255):
        plain.putalpha(opacity)
    return np.asarray(plain if turn is None else plain.transpose(turn))


def _turn(picture: Image.Image) -> Image.Transpose | None:
    """Only this tag is read. `ImageOps.exif_transpose` also writes the others back, and fails on a mistyped one."""
    try:
        orientation = picture.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, struct.error):  # Viewers show such a picture as it is stored.
        return None
    orientation = orientation[0] if isinstance(orientation, bytes | tuple) and orientation else orientation
    return _UPRIGHT.get(str(orientation).removesuffix(".0"))


def _white(brightest: float) -> float:
    """Scanners and cameras keep as few as 8 bits in samples of 16, and the file does not say so."""
    return next((2**bits - 1 for bits in _SENSOR_BITS if brightest < 2**bits), brightest)


def _brightened(picture: Image.Image) -> Image.Image:
    """Pillow keeps only the upper byte of 16-bit colour."""
    brightest = int(np.asarray(picture).max())
    white = _white(256 * max(brightest, 1)) // 256
    return picture.point(lambda level: min(round(level * 255 / white), 255))


def _eight_bit(picture: Image.Image) -> Image.Image:
    """Pillow's own conversion would clip 16-bit and floating-point greys at 255."""
    values = np.asarray(picture).astype(np.float32)
    is_seen = np.isfinite(values) & (values != picture.info.get("transparency", np.nan))
    low, high = values.min(initial=0, where=is_seen), values.max(initial=0, where=is_seen)
    white = max(high, 1) if picture.mode == "F" else _white(high)
    values[~is_seen] = low
    grey = Image.fromarray(((values - low) * (255 / (white - low))).round().astype(np.uint8))
    grey.putalpha(Image.fromarray(is_seen))
    return grey


def _as_srgb(picture: Image.Image, profile: bytes | None) -> Image.Image:
    picture.info.pop("transparency", None)
    mode = "CMYK" if picture.mode == "CMYK" else "L" if picture.mode in ("1", "L", "LA") else "RGB"
    picture = picture if picture.mode == mode else picture.convert(mode)
    if profile:
        try:
            source = io.BytesIO(profile)
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(picture, source, srgb, outputMode="RGB") or picture
        except ImageCms.PyCMSError:
            warnings.warn("The picture's colour profile cannot be used, so it is taken as sRGB.", stacklevel=2)
    return picture if mode == "RGB" else picture.convert("RGB")


def check_format(path: Path, shape: tuple[int, ...] = (0, 0)) -> None:
    suffix = path.suffix.lower()
    if suffix not in _WRITTEN:
        raise ValueError(f"Cannot write {path.name}: use .png, .webp or .tiff, which keep the colours exact.")
    if suffix == ".webp" and max(shape) > _WEBP_SIDE:
        raise ValueError(f"A side of a WebP picture is at most {_WEBP_SIDE:,} pixels; write .png.")


def write_picture(painting: Painting, opacity: np.ndarray | None, path: Path) -> None:
    """The image is built afresh, so no EXIF, location or comment of the input can reach it."""
    if len(painting.palette) <= 256:
        picture = Image.fromarray(painting.labels.astype(np.uint8, copy=False))
        picture.putpalette(painting.palette.tobytes())
    else:
        picture = Image.fromarray(painting.palette[painting.labels])
    if opacity is not None:
        picture = picture.convert("RGBA")
        picture.putalpha(Image.fromarray(opacity))
    picture.save(path, **_WRITTEN[path.suffix.lower()])
