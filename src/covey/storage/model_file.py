"""Saving and loading models."""

import copy
import os
from pathlib import Path
from typing import Any

import numpy as np

from covey.methods import find_method
from covey.storage.archive import FileFault, damaged, read_archive, write_archive
from covey.storage.decoding import Decoder
from covey.storage.encoding import Encoder
from covey.storage.records import estimator_class
from covey.tables.io.outputs import replacing_file

_ROW_RESULTS = ("labels_", "distances_", "outliers_", "fitted_rows_", "rollup_")


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write one of covey's estimators to a file of JSON and arrays, which `load` reads in this and any later release.

    An earlier file is replaced only once the new one is whole. A `Segmenter` is saved without its results for each
    row, which `assign` gives again, and without an `estimator_` that holds rows. Other estimators keep every
    attribute, but for labels that are a Dask array, which saving would have to compute.

    Parameters
    ----------
    model : estimator
    path : str or path
        By custom it ends in ``.covey``.

    Raises
    ------
    ValueError
        If the model holds a function or an object of your own. The message names the parameter.

    Examples
    --------
    >>> import covey, pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp()) / "model.covey"
    >>> covey.save(covey.KMeans(2, init=[[0], [9]]).fit([[0], [1], [9]]), path)
    >>> covey.load(path).predict([[8], [2]]).tolist()
    [1, 0]
    """
    name = type(model).__name__
    if estimator_class(name) is not type(model):
        raise ValueError(f"covey.save(model, path) takes one of covey's own estimators, not a {name}.")
    encoder = Encoder()
    path = Path(path)
    encoded = encoder.encode(_without_rows(model) if name == "Segmenter" else model, name)
    with replacing_file(path) as scratch:
        write_archive(scratch, encoded, encoder.arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or a command wrote. No code in the file can run.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or needs a newer covey.
    """
    path = Path(path)
    with path.open("rb") as file:
        data = file.read(path.stat().st_size)
    try:
        encoded, arrays = read_archive(data)
        if encoded["type"] != "estimator":
            raise FileFault("is not a covey model")
        return Decoder(arrays).decode(encoded)
    except FileFault as fault:
        raise ValueError(f"{path.name} {fault}.") from None
    except (MemoryError, ImportError):
        raise
    except Exception as error:  # Damage can make zipfile, json, NumPy or Polars raise nearly anything.
        raise ValueError(f"{path.name} {damaged('part of it cannot be read')}.") from error


def _without_rows(segmenter: Any) -> Any:
    trimmed = copy.copy(segmenter)
    for name in _ROW_RESULTS:
        vars(trimmed).pop(name, None)
    if trimmed.prototypes_ is not None:
        vars(trimmed).pop("estimator_", None)
    elif hasattr(trimmed, "estimator_") and find_method(trimmed.method).summarises:
        trimmed.estimator_ = copy.copy(trimmed.estimator_)
        trimmed.estimator_.labels_ = np.empty(0, np.intp)  # Some take its absence to mean that they are not fitted.
    return trimmed
