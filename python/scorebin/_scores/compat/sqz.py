"""scorequant's format: a zip archive of a manifest and ``.npy`` arrays."""

import io
import math
import zipfile
import zlib
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from scorebin._base import json_text
from scorebin._base.input import MAX_COLUMNS
from scorebin._base.json_text import Document, check_version, part
from scorebin._base.settings import MAX_BINS
from scorebin._scores.measure.transforms import SPECTRUM_ARRAYS, TRANSFORM_SETTINGS
from scorebin.errors import ContractError, RefusalError

# No array of a rule is larger than its centres can be; the rest is room for the header.
_MAX_MEMBER_BYTES = 8 * MAX_BINS * MAX_COLUMNS + 4096
_MANIFEST = "manifest.json"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError)


def encode(document: Document) -> bytes:
    """Write a document, unless its criterion has more than the format can hold."""
    if {"prior", "constraints"} & document["criterion"].keys():
        raise RefusalError(
            "scorequant's .sqz format cannot hold a criterion with constraints or a prior: "
            "save this rule under a .json path",
            "SQZ-CANNOT-HOLD-RULE",
        )
    transform = document["transform"]
    arrays = {"centers": document["centers"], "transform/matrix": document["matrix"]}
    arrays |= {f"transform/{name}": transform[name] for name in SPECTRUM_ARRAYS}
    if document["metric"] is not None:
        arrays["metric"] = document["metric"]
    manifest = {
        "format_version": 1,
        "arrays": sorted(arrays),
        "transform": {name: transform[name] for name in TRANSFORM_SETTINGS},
        "schema": document["parameters"] and {"parameters": document["parameters"]},
        "criterion": document["criterion"],
        "provenance": document["provenance"],
        # scorequant 0.1 and 0.2 predict with this setting.
        "execution": {"backend": "numpy", "precision": "preserve", "device": "default"},
    }
    text = json_text.dumps(manifest)
    _check_member_size(_MANIFEST, len(text))
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        with archive.open(_MANIFEST, "w") as member:
            member.write(text.encode())
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array, allow_pickle=False)
    return content.getvalue()


def decode(content: bytes) -> Document:
    """Read a document."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return _document(archive)
    except _DAMAGE as error:
        raise ContractError(f"the archive is truncated or damaged ({error})") from None


def _document(archive: zipfile.ZipFile) -> Document:
    manifest = json_text.loads(_member(archive, _MANIFEST))
    check_version(manifest)
    schema = part(manifest, "schema")
    # Without the list, a lost metric would pass for a Euclidean rule.
    has_metric = "metric" in part(manifest, "arrays") or "metric.npy" in archive.namelist()
    settings = {name: part(part(manifest, "transform"), name) for name in TRANSFORM_SETTINGS}
    spectrum = {name: _array(archive, f"transform/{name}") for name in SPECTRUM_ARRAYS}
    return {
        "parameters": None if schema is None else part(schema, "parameters"),
        "matrix": _array(archive, "transform/matrix"),
        "centers": _array(archive, "centers"),
        "metric": _array(archive, "metric") if has_metric else None,
        "criterion": part(manifest, "criterion"),
        "provenance": part(manifest, "provenance"),
        "transform": settings | spectrum,
    }


def _check_member_size(name: str, n_bytes: int) -> None:
    if n_bytes > _MAX_MEMBER_BYTES:
        raise ContractError(f"{name} has {n_bytes:,} bytes; the limit is {_MAX_MEMBER_BYTES:,}")


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    entry = part(archive.NameToInfo, name)
    _check_member_size(name, entry.file_size)
    # zipfile stops at the size asked for with these two methods only.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ContractError(f"{name} is packed by a method other than deflate")
    with archive.open(entry) as member:
        return member.read(entry.file_size + 1)


def _array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    content = _member(archive, f"{name}.npy")
    stream = io.BytesIO(content)
    try:
        is_first = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
    except (ValueError, SyntaxError, TokenError) as error:
        raise ContractError(f"{name} is not a NumPy array ({error})") from None
    if dtype.kind != "f":
        raise ContractError(f"{name} holds {dtype}, not floats")
    # NumPy allocates whatever the header claims before it reads.
    if math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
        raise ContractError(f"{name} is truncated, or does not have its stated shape {shape}")
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)
