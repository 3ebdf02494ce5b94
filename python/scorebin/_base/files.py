"""Writing a file so that a reader sees either the old one or the whole new one."""

import os
import shutil
import tempfile
from pathlib import Path


def write_atomically(path: Path, content: bytes) -> None:
    """Replace the file at ``path``, or the one that it links to, making its folder if need be."""
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    # A file in a temporary folder gets the usual permissions, which a temporary file would not.
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".scorebin-") as folder:
        draft = Path(folder, target.name)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)
