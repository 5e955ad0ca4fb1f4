"""Model files: NumPy arrays and a JSON manifest in one .npz, with no pickle."""

import datetime
import inspect
import json
import math
import os
import zipfile
import zlib
from importlib import import_module
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from seedbed.core.errors import InputError
from seedbed.engine.devices import on_host
from seedbed.tables.kinds import is_table
from seedbed.tables.outputs import whole_file

#: The only classes that a file can name, and their modules in the package.
LOADABLE = {
    "Canopy": "estimators.canopy",
    "CanopyKMeans": "estimators.canopy_kmeans",
    "CanopyMixture": "estimators.canopy_mixture",
    "GLRM": "estimators.glrm",
    "H2OGeneralizedLowRankEstimator": "h2o.estimators.glrm",
    "H2OKMeansEstimator": "h2o.estimators.kmeans",
    "KMeans": "estimators.kmeans",
}

FORMAT, VERSION = "seedbed-model", 1
_MOST_BYTES, _MOST_MANIFEST_BYTES = 16 << 30, 256 << 20
#: We do not compress, so a file that grows much on reading is not one of ours.
_MOST_GROWTH = 20
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, ValueError, LookupError, TypeError, OSError),
    *(AttributeError, RuntimeError, ArithmeticError),
)


class Saveable:
    """Gives an estimator `save`. Its class also needs a line in LOADABLE."""

    #: Parameters that only a fit uses. A function or generator there is saved as the default.
    _fit_only: ClassVar[tuple[str, ...]] = ("random_state", "callback", "init")

    def _state(self) -> dict[str, Any]:
        """What was learnt. See `_Packer.pack` for the values it can hold."""
        raise NotImplementedError

    def _restore(self, state: dict[str, Any]) -> None:
        """Take back what `_state` gave. A ValueError or KeyError means a damaged file."""
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a file that `seedbed.load` reads."""
        check_is_fitted(self)
        packer = _Packer()
        manifest = {"format": FORMAT, "version": VERSION, **packer.model(self)}
        text = json.dumps(manifest, allow_nan=False).encode()
        size = sum(array.nbytes for array in packer.arrays.values())
        if len(text) > _MOST_MANIFEST_BYTES or size + len(text) > _MOST_BYTES:
            raise InputError(f"the model is too large to save; {_limits()}")
        with whole_file(path) as file:
            np.savez(file, manifest=np.frombuffer(text, np.uint8), **packer.arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """The model in a file that `save` wrote. No code from the file is run."""
    try:
        size = os.path.getsize(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            too_long = archive.getinfo("manifest.npy").file_size > _MOST_MANIFEST_BYTES + 4096
            if too_long or unpacked > min(_MOST_BYTES + (1 << 20), _MOST_GROWTH * size + (1 << 20)):
                raise _Refusal(
                    f"{path} is too large: it unpacks to {unpacked:,} bytes; {_limits()}"
                )
            manifest = json.loads(_read_array(archive, "manifest").tobytes())
            if manifest["format"] != FORMAT:
                raise ValueError("it is another program's")
            if manifest["version"] > VERSION:
                raise _Refusal(
                    f"{path} has format version {manifest['version']}, and this Seedbed reads up "
                    f"to {VERSION}; use a newer Seedbed"
                )
            return _Unpacker(archive).model(manifest)
    except _Refusal as refusal:
        raise InputError(str(refusal)) from None
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged or not a Seedbed model file: {error}") from None


class _Refusal(Exception):
    """A file is sound, but cannot be loaded."""


def _limits() -> str:
    return (
        f"the limits are {_MOST_BYTES >> 30} GiB, {_MOST_MANIFEST_BYTES >> 20} MiB of names and "
        f"levels, and {_MOST_GROWTH} times the file's size"
    )


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    member = archive.getinfo(f"{name}.npy")
    with archive.open(member) as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        if math.prod(shape) * dtype.itemsize != member.file_size - file.tell():
            raise ValueError(f"array {name} is not of the size that it states")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)


class _Packer:
    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}

    def model(self, model: Any) -> dict[str, Any]:
        name = next(kind.__name__ for kind in type(model).__mro__ if kind.__name__ in LOADABLE)
        defaults, parameters = inspect.signature(_loadable(name)).parameters, {}
        for key, value in model.get_params(deep=False).items():
            unsaved = callable(value) or isinstance(
                value, np.random.Generator | np.random.RandomState
            )
            # A checkpoint belongs to one fit, on one machine.
            if key in defaults and key != "checkpoint" and not (unsaved and key in model._fit_only):
                parameters[key] = self.pack(value, key)
        if parameters.get("device") == "cuda":  # the file may go to a machine without one
            parameters["device"] = "auto"
        state = None
        if any(key.endswith("_") for key in vars(model)):
            state = {key: self.pack(value, key) for key, value in model._state().items()}
        return {"class": name, "parameters": parameters, "state": state}

    def pack(self, value: Any, what: str) -> Any:
        """JSON for plain values, lists, tuples, dicts, arrays, sparse matrices, tables, models."""
        value = on_host(value)
        if isinstance(value, np.datetime64 | np.timedelta64):
            return self._pack_label(value, what)
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list):
            return [self.pack(each, what) for each in value]
        if isinstance(value, tuple):
            return {"tuple": self.pack(list(value), what)}
        if isinstance(value, dict):
            return {"dict": [self.pack(list(pair), what) for pair in value.items()]}
        if isinstance(value, np.ndarray):
            if value.dtype.hasobject:
                return {"objects": self.pack(value.tolist(), what)}
            self.arrays[name := f"a{len(self.arrays)}"] = value
            return {"array": name}
        if sparse.issparse(value):
            rows = value.tocsr()
            return {"csr": self.pack([rows.data, rows.indices, rows.indptr, rows.shape], what)}
        if isinstance(value, Saveable):
            return {"model": self.model(value)}
        if is_table(value):
            from seedbed.tables.frames import as_frame

            frame = as_frame(value)
            columns = {name: _plain_cells(cells) for name, cells in frame.items()}
            index = [frame.index.name, _plain_cells(frame.index)]
            return {"table": self.pack([columns, *index], what)}
        return self._pack_label(value, what)

    def _pack_label(self, value: Any, what: str) -> Any:
        """What pandas names columns with, as after a pivot, and its collections of them."""
        import pandas as pd

        if isinstance(value, pd.Series):
            return self.pack(value.to_dict(), what)
        if isinstance(value, pd.Index | range):
            return self.pack(list(value), what)
        if isinstance(value, datetime.datetime | np.datetime64):
            return {"timestamp": pd.Timestamp(value).isoformat()}
        if isinstance(value, datetime.timedelta | np.timedelta64):
            return {"timedelta": pd.Timedelta(value).isoformat()}
        if isinstance(value, datetime.date | datetime.time):
            return {"date" if isinstance(value, datetime.date) else "time": value.isoformat()}
        if isinstance(value, pd.Period):
            return {"period": [value.start_time.isoformat(), value.freqstr]}
        if isinstance(value, pd.Interval):
            return {"interval": self.pack([value.left, value.right, value.closed], what)}
        raise InputError(f"a model file cannot hold the {type(value).__name__} in its {what}")


def _plain_cells(cells: Any) -> np.ndarray:
    if isinstance(cells.dtype, np.dtype) and not cells.dtype.hasobject:
        return cells.to_numpy()
    values = cells.to_numpy(object, na_value=None)
    plain = [each if isinstance(each, str | int | float | None) else str(each) for each in values]
    return np.array(plain, object)


def _loadable(name: str) -> Any:
    if name not in LOADABLE:
        raise _Refusal(f"the file holds a {name!r}, which this Seedbed lacks; use a newer one")
    return getattr(import_module(f"seedbed.{LOADABLE[name]}"), name)


class _Unpacker:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive, self._unread = archive, set(archive.namelist())

    def model(self, packed: dict[str, Any]) -> Any:
        kind = _loadable(packed["class"])
        if unknown := packed["parameters"].keys() - inspect.signature(kind).parameters.keys():
            raise _Refusal(f"the file sets {min(unknown)}, which needs a newer Seedbed")
        model = kind(**{key: self.unpack(value) for key, value in packed["parameters"].items()})
        if packed["state"] is not None:
            model._restore({key: self.unpack(value) for key, value in packed["state"].items()})
        return model

    def unpack(self, packed: Any) -> Any:
        if isinstance(packed, list):
            return [self.unpack(each) for each in packed]
        if not isinstance(packed, dict):
            return packed
        ((tag, content),) = packed.items()
        if tag == "model":
            return self.model(content)
        if tag == "array":
            self._unread.remove(f"{content}.npy")  # each is read once, so the size limit holds
            return _read_array(self._archive, content)
        content = self.unpack(content)
        if tag == "csr":
            rows = sparse.csr_array(tuple(content[:3]), content[3])
            rows.check_format()
            return rows
        if tag == "table":
            import pandas as pd

            return pd.DataFrame(content[0], pd.Index(content[2], name=content[1]))
        if tag == "objects":
            return np.array(content, object)
        if tag in ("date", "time"):
            return getattr(datetime, tag).fromisoformat(content)
        if tag in ("timestamp", "timedelta", "period", "interval"):
            import pandas as pd

            return getattr(pd, tag.title())(*content if isinstance(content, list) else [content])
        return {"float": float, "tuple": tuple, "dict": dict}[tag](content)
