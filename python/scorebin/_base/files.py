"""Paths as users write them, and writing a file so that it is never seen half done."""

import errno
import os
import shutil
import tempfile
from pathlib import Path

AnyPath = str | os.PathLike[str]


def as_path(path: AnyPath) -> Path:
    """Take ``~`` for the home folder."""
    return Path(path).expanduser()


def write_file(path: AnyPath, content: bytes) -> Path:
    """Write where ``open`` would, making the folder if need be, and return the path.

    A regular file is replaced in one step, so a failure leaves the old one whole.
    """
    given = as_path(path)
    if given.exists() and not given.is_file():
        given.write_bytes(content)
        return given
    target = given.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(given))
    # Replacing needs a folder that can be written, and would cut a file off from its other names.
    if not os.access(target.parent, os.W_OK) or (target.exists() and target.stat().st_nlink > 1):
        given.write_bytes(content)
        return given
    # A file in a temporary folder gets the usual permissions, which a temporary file would not.
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".scorebin-") as folder:
        draft = Path(folder, target.name)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    return given
