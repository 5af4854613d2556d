"""Opening a file of any known format, and finding its arrays by name."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from fieldgate.errors import InputError, TooLargeError
from fieldgate.readers import jsons, npy, scientific
from fieldgate.readers.stored import UNNAMED, Contents, Stored, locate, matches

TEXT = (".csv", ".tsv", ".txt", ".dat", ".log", ".asc")
SHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet",)
ARRAYS: dict[str, Callable[[Path], Contents]] = {
    ".npy": npy.open_npy,
    ".npz": npy.open_npz,
    ".json": jsons.open_json,
    **dict.fromkeys(jsons.JSON_LINES, jsons.open_json_lines),
    **dict.fromkeys((".h5", ".hdf5", ".he5"), scientific.open_hdf5),
    **dict.fromkeys((".nc", ".nc4", ".cdf"), scientific.open_netcdf),
    ".mat": scientific.open_matlab,
}
SUFFIXES = (*ARRAYS, *TEXT, *SHEETS, *PARQUET)


class FileError(InputError):
    """An error that names its file already."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever goes wrong becomes an error that names the file."""
    try:
        yield
    except InputError as error:
        if isinstance(error, FileError | TooLargeError):
            raise
        raise FileError(f"{path}: {error}") from error
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    except MemoryError as error:
        raise TooLargeError(f"{path} does not fit in memory") from error
    except Exception as error:  # the formats' libraries share no base class of errors
        cause = repr(str(error)[:160])[1:-1]
        raise FileError(f"{path} is damaged, or not a {path.suffix} file: {cause}") from error


def check_readable(path: Path) -> None:
    with path.open("rb") as file:
        if not file.read(1):
            raise InputError("the file is empty")
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"the name should end in one of {' '.join(SUFFIXES)}")


def open_file(path: Path) -> Contents:
    check_readable(path)
    return ARRAYS[path.suffix.lower()](path)


def entries(contents: Contents, name: str) -> list[str]:
    """The entries that a name may mean: by their full path, or else inside any group."""
    keys = list(contents)
    found = matches(name, keys) or matches(name, [key.rpartition("/")[2] for key in keys])
    return [keys[index] for index in found]


def select(contents: Contents, names: Sequence[str]) -> list[Stored]:
    keys = list(contents)
    if keys == [UNNAMED] and len(names) == 1:
        return [contents[keys[0]]()]
    paths = [found[0] if len(found := entries(contents, name)) == 1 else name for name in names]
    return [contents[keys[place]]() for place in locate(paths, keys, "array", len(set(names)))]
