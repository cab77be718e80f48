"""`covey image`: a picture in fewer colours, or divided into regions."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import covey
from covey.cli import options
from covey.cli.console import printable, step

if TYPE_CHECKING:
    from covey.images.colours import Painting

_OUT_HELP = "A .png, .webp or .tiff file. By default NAME-K.png in this folder."
_COMPACTNESS_HELP = "For regions: 5 follows the colours, 100 gives tiles. By default 15."
_LABELS_HELP = "Also write each pixel's group, as a .npy array of the same name."
_OUTLINE_COLOUR = 20, 20, 20


def image(
    photo: Annotated[Path, Argument(metavar="PHOTO", help="A JPEG, PNG, WebP, AVIF, TIFF, GIF or BMP file.")],
    k: Annotated[
        int, Option("-k", "--clusters", min=1, max=4096, metavar="N", help="How many colours or regions.")
    ] = 16,
    out: Annotated[Path | None, Option("--out", "-o", metavar="FILE", help=_OUT_HELP)] = None,
    regions: Annotated[bool, Option("--regions", help="Group pixels by position as well as colour.")] = False,
    compactness: Annotated[float | None, Option(max=1e6, metavar="X", help=_COMPACTNESS_HELP)] = None,
    outline: Annotated[bool, Option("--outline", help="Draw the borders between groups.")] = False,
    labels: Annotated[bool, Option("--labels", help=_LABELS_HELP)] = False,
    effort: Annotated[float, Option(metavar="X", help="Search this many times as long.")] = 1.0,
    seed: options.Seed = 0,
    quiet: options.Quiet = False,
    threads: options.Threads = None,
) -> None:
    """Reduce a picture to a few colours, or divide it into regions by colour and position.

    \b
    Examples:
      covey image photo.jpg -k 16 --out out.png
      covey image photo.jpg -k 12 --regions --outline --out regions.png
      covey image scan.tiff -k 200 --regions --compactness 30 --labels
    """
    import numpy as np

    from covey.images.files import check_format, read_picture, write_picture
    from covey.tables.io.outputs import check_outputs, replacing

    out = Path(f"{photo.stem}-{k}.png") if out is None else out
    check_outputs([out], [photo])
    check_format(out)
    if compactness is not None and not regions:
        raise ValueError("--compactness applies only with --regions.")
    with step(f"Reading {photo.name}", quiet):
        pixels = read_picture(photo)
    check_format(out, pixels.shape)
    with step("Clustering", quiet, has_own_bar=True):
        settings: dict[str, Any] = {
            "effort": effort,
            "random_state": seed,
            "n_jobs": threads,
            "verbose": sys.stderr.isatty() and not quiet,
        }
        settings |= {} if compactness is None else {"compactness": compactness}
        painting = (covey.find_regions if regions else covey.reduce_colours)(pixels, k, **settings)
    written = [out]
    opacity = pixels[..., 3] if pixels.shape[2] == 4 else None
    with step("Writing", quiet), replacing(out.parent, [photo]) as scratch:
        write_picture(_outlined(painting) if outline else painting, opacity, scratch / out.name)
        if labels:
            written.append(out.with_suffix(".npy"))
            groups = painting.labels.astype(np.int16)
            np.save(scratch / written[1].name, groups if opacity is None else np.where(opacity, groups, -1))
    if not quiet:
        n_found = len(painting.palette)
        (height, width) = painting.labels.shape
        found = (
            f"{n_found:,} {'region' if regions else 'colour'}{'s' * (n_found != 1)} in {width:,} x {height:,} pixels"
        )
        print(found + (f"; the picture has too few for {k:,}." if n_found < k else "."))
        if not regions and n_found <= 32:
            print("Commonest first:", *(f"#{colour.tobytes().hex()}" for colour in painting.palette))
        print(printable(f"Wrote {' and '.join(map(str, written))}"))


def _outlined(painting: "Painting") -> "Painting":
    import numpy as np
    from scipy import ndimage

    labels, palette = painting
    width = 2 + max(labels.shape) // 1500
    is_border = ndimage.maximum_filter(labels, width) != ndimage.minimum_filter(labels, width)
    palette = np.vstack([palette, _OUTLINE_COLOUR]).astype(np.uint8)
    return painting._replace(labels=np.where(is_border, np.uint16(len(palette) - 1), labels), palette=palette)
