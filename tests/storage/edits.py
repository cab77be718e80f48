"""Editing a model file by the documented format alone, and giving it a checksum that matches."""

import hashlib
import io
import json
import zipfile

import numpy as np


def rewrite(path, change=lambda document: None, arrays=(), seal=True, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document, checksum = json.loads(members["model.json"]), members.pop("checksum")
    change(document)
    members |= {"model.json": json.dumps(document).encode(), **dict(arrays)}
    members["checksum"] = hashlib.sha256(b"".join(members.values())).hexdigest() if seal else checksum
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def _other_arrays(array):
    yield from {
        "empty": array[:0],
        "short": array[:-1],
        "long": np.concatenate([array] * 9),
        "deep": array[None],
    }.items()
    yield "text", array.astype(str)
    if array.ndim > 1:
        yield from {"narrow": array[..., :-1], "wide": np.tile(array, 99)}.items()
    for value in {"f": (np.nan, np.inf, -1), "i": (-9, 99)}.get(array.dtype.kind, ()):
        yield f"all {value}", np.full_like(array, value)


def _places(value, place=()):
    """The keys that lead to each field of a saved value. The first of a list's items stands for all."""
    if isinstance(value, list) and value:
        yield (*place, 0)
        yield from _places(value[0], (*place, 0))
    elif isinstance(value, dict):
        for part in {"parameters", "attributes", "fields"} & set(value):
            for name, field in value[part].items():
                yield (*place, part, name)
                yield from _places(field, (*place, part, name))
        yield from _places(value.get("items"), (*place, "items"))


def _setter(place, value):
    def change(document):
        holder = document["model"]
        for key in place[:-1]:
            holder = holder[key]
        if value is ...:
            del holder[place[-1]]
        else:
            holder[place[-1]] = value

    return change


def edits_of(path):
    """For each field and each array, some edits: a name for it, and the arguments for `rewrite`."""
    with np.load(path) as members:
        for place in sorted(_places(json.loads(members["model.json"])["model"]), key=str):
            for value in ..., None, "x", -1, 10**12, 0.5, []:
                yield f"{place} = {value!r}", {"change": _setter(place, value)}
        for key in (key for key in members if key.startswith("arrays/")):
            for name, array in _other_arrays(members[key]):
                stream = io.BytesIO()
                np.save(stream, array)
                yield f"{key} {name}", {"arrays": {f"{key}.npy": stream.getvalue()}}
