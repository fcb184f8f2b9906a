"""A reader of MATLAB dbStruct files. It uses a child process, because SciPy can crash on a damaged file."""

import multiprocessing
from pathlib import Path
from typing import Any

from core.common.errors import FileError

TIMEOUT_SECONDS = 120


def read_dbstruct_fields(path: Path, names_field: str, utm_field: str) -> tuple[list[str], list[list[float]]]:
    """Return the file names in `names_field`, and each file's easting and northing in metres from `utm_field`."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_send_fields, args=(sender, path, names_field, utm_field), daemon=True)
    process.start()
    sender.close()
    try:
        if not receiver.poll(TIMEOUT_SECONDS):
            raise _make_read_error(path, "it is damaged")
        result = receiver.recv()
    except EOFError:
        raise _make_read_error(path, "it is damaged") from None
    finally:
        process.kill()
        process.join()
        receiver.close()
    if isinstance(result, FileError):
        raise result
    return result


def _send_fields(sender: Any, path: Path, names_field: str, utm_field: str) -> None:
    """Send the result of `read_dbstruct_fields`, or the FileError for it to raise, from the child process."""
    import numpy as np
    from scipy.io import loadmat

    try:
        fields = loadmat(path, variable_names=["dbStruct"], simplify_cells=True)["dbStruct"]
        names = [str(name).strip() for name in np.atleast_1d(fields[names_field])]
        sender.send((names, np.asarray(fields[utm_field], float).reshape(2, len(names)).T.tolist()))
    except KeyError as error:
        sender.send(_make_read_error(path, f"it has no {error}"))
    except Exception as error:  # SciPy has no error type of its own for a damaged file.
        sender.send(_make_read_error(path, str(error)))


def _make_read_error(path: Path, detail: str) -> FileError:
    return FileError(path, f"it cannot be read as a dbStruct file ({detail})")
