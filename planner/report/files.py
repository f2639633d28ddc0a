"""Output for other programs: whole files, and spreadsheet-safe CSV."""

import os
from collections.abc import Iterable
from pathlib import Path

from estimators.errors import InputError

FilePath = str | os.PathLike[str]

TABLES = (".csv", ".xlsx")
PAGES = (".html", ".htm", ".md")
PICTURES = (".png", ".svg", ".pdf")


def check_output(path: FilePath, *, inputs: Iterable[FilePath | None] = ()) -> None:
    """Refuse a path that cannot be written, or that is one of the `inputs` under any name."""
    target = os.path.realpath(path)
    folder, exists = os.path.dirname(target), os.path.exists(target)
    if exists and not os.path.isfile(target):
        fault = "it is a folder or a device. Name a file"
    elif not os.path.isdir(folder):
        fault = f"there is no folder '{Path(path).parent}'. Create it first"
    elif not os.access(folder, os.W_OK) or (exists and not os.access(target, os.W_OK)):
        fault = "permission denied. Choose another place"
    elif exists and any(p and os.path.exists(p) and os.path.samefile(p, target) for p in inputs):
        fault = "it is one of the inputs. Choose another name"
    else:
        return
    raise InputError(f"Cannot write {os.fspath(path)}: {fault}.")


def write_whole(
    path: FilePath, content: str | bytes, *, inputs: Iterable[FilePath | None] = ()
) -> None:
    """Write all of `content`, or leave whatever is at `path` as it was."""
    check_output(path, inputs=inputs)
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".studyfolio-{os.urandom(6).hex()}.part")
    try:
        draft.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {os.fspath(path)}: {error.strerror}.") from error
    finally:
        draft.unlink(missing_ok=True)
