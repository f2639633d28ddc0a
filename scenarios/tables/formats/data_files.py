"""Stata, SPSS, SAS, Parquet and R data files, through the libraries of the `formats` extra."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from estimators.arrays import Floats
from estimators.errors import InputError, suggestion
from scenarios.tables import limits
from scenarios.tables.column import PackedColumn
from scenarios.tables.files import check_bytes
from scenarios.tables.formats.frames import read_frame
from scenarios.tables.headers import RawTable

_READSTAT = {"Stata": "read_dta", "SPSS": "read_sav", "SAS": "read_sas7bdat"}
# How R marks a piece of text: as ASCII, UTF-8, Latin-1 or in the native encoding.
_R_TEXTS = (b"\0\4\0\x09", b"\0\0\x80\x09", b"\0\0\x40\x09", b"\0\0\0\x09\0\0")
_BATCH_CELLS = 500_000


def read_data_file(content: bytes, program: str, name: str, part: str) -> RawTable:
    """Read a file of this program. `part` names one of the frames in an R file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            if program == "R":
                return _read_r(content, name, part)
            if program == "Parquet":
                return _read_parquet(content, name)
            return _read_with_readstat(content, program, name)
    except InputError:
        raise
    except ModuleNotFoundError:
        raise InputError(
            f"{name} is a data file of {program}. To read it, run pip install "
            "'studyfolio[formats]'; or export it as CSV."
        ) from None
    except MemoryError:
        raise InputError(f"{name} is too large for this memory. Export it as CSV.") from None
    # These libraries have no common error for a file that they cannot parse.
    except Exception as error:
        cause = " ".join(str(error).split())[:100] or type(error).__name__
        raise InputError(
            f"{name} is a data file of {program} that cannot be read ({cause}). Export it as CSV."
        ) from None


def _read_with_readstat(content: bytes, program: str, name: str) -> RawTable:
    import pyreadstat

    read = getattr(pyreadstat, _READSTAT[program])
    about = read(io.BytesIO(content), metadataonly=True, output_format="dict")[1]
    width = about.number_columns
    _check_cells(name, about.number_rows or 0, width)
    # SPSS may leave the number of rows unstated.
    most = limits.MAX_DATA_CELLS // max(width, 1) + 1
    if text_bytes := sum(about.variable_storage_width.values()) * (about.number_rows or 0):
        check_bytes(name, text_bytes)
    values = read(io.BytesIO(content), output_format="dict", row_limit=most)[0]
    size = max(map(len, values.values()), default=0)
    _check_cells(name, size, width)
    headers, columns, characters = list(values), [], 0
    for header in headers:
        cells = values.pop(header)
        if about.readstat_variable_types[header] == "string":
            characters += sum(map(len, filter(None, cells)))
            check_bytes(name, characters)
        column = PackedColumn.of_values(cells)
        if column.stored is not None and about.readstat_variable_types[header] == "float":
            column = replace(column, stored=_as_typed(column.stored))
        columns.append(replace(column, value_labels=about.variable_value_labels.get(header)))
    described = {h: text for h, text in about.column_names_to_labels.items() if text}
    return RawTable(name, headers, columns, np.arange(1, size + 1), ".", described)


def _read_parquet(content: bytes, name: str) -> RawTable:
    import pyarrow.parquet

    about = pyarrow.parquet.read_metadata(pyarrow.BufferReader(content))
    _check_cells(name, about.num_rows, about.num_columns)
    check_bytes(name, sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups)))
    # As dictionaries, a long text that many rows share can be measured before it is copied.
    paths = [about.schema.column(i).path for i in range(about.num_columns)]
    file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content), read_dictionary=paths)
    nested = [field.name for field in file.schema_arrow if field.type.num_fields]
    headers = [header for header in file.schema_arrow.names if header not in nested]
    parts: list[list[PackedColumn]] = [[] for _ in headers]
    characters = 0
    batches = file.iter_batches(_BATCH_CELLS // max(len(paths), 1), None, headers, False)
    for batch in batches:
        for part, cells in zip(parts, batch.columns, strict=True):
            if pyarrow.types.is_dictionary(cells.type):
                levels = np.array([*cells.dictionary.to_pylist(), None], object)
                codes = cells.indices.fill_null(-1).to_numpy()
                characters += int(np.array([len(str(level)) for level in levels])[codes].sum())
                check_bytes(name, characters)
                values = levels[codes]
            else:
                values = cells.to_numpy(zero_copy_only=False)
            part.append(PackedColumn.of_values(values))
    columns = [PackedColumn.join(parts.pop(0)) for _ in headers]
    # pandas saves an index that has no name under this one.
    headers = ["" if header.startswith("__index_level_") else header for header in headers]
    return RawTable(name, headers, columns, np.arange(1, about.num_rows + 1), ".")


def _read_r(content: bytes, name: str, part: str) -> RawTable:
    import rdata

    if len(content) > limits.MAX_R_BYTES or sum(map(content.count, _R_TEXTS)) > limits.MAX_R_TEXTS:
        raise InputError(
            f"{name} holds more than {limits.MAX_R_BYTES / 1e6:g} MB or {limits.MAX_R_TEXTS:,} "
            "cells of text, which is the limit for R's files. Export it as CSV."
        )
    is_workspace = content.startswith(b"RD")
    expansions = dict(rdata.parser.DEFAULT_ALTREP_MAP)
    for sequence in (b"compact_intseq", b"compact_realseq"):
        expansions[sequence] = partial(_expanded, expansions[sequence], name)
    parsed = rdata.parser.parse_data(
        content, altrep_constructor_dict=expansions, extension=".rda" if is_workspace else ".rds"
    )
    found = rdata.conversion.convert(parsed, default_encoding="utf_8")
    objects = found if isinstance(found, Mapping) else {"": found}
    frames = {str(key): value for key, value in objects.items() if hasattr(value, "columns")}
    title = _chosen_frame(list(frames), name, part)
    frame = frames[title]
    _check_cells(name, *frame.shape)
    source = f"{name}#{title}" if len(frames) > 1 else name
    row_names: list[Any] = [("", frame.index)] if frame.index.dtype.kind not in "iu" else []
    return replace(read_frame(_NamedColumns([*row_names, *frame.items()])), source=source)


def _expanded(expand: Callable[[Any], Any], name: str, state: Any) -> Any:
    """Expand a sequence such as 1:n, which R stores in a few bytes however long it is."""
    limits.check_size(name, rows=int(state.value[0]))
    return expand(state)


class _NamedColumns(list[tuple[Any, Any]]):
    """Named columns, whose names may repeat."""

    def items(self) -> "_NamedColumns":
        return self


def _chosen_frame(titles: Sequence[str], name: str, part: str) -> str:
    if not titles:
        raise InputError(f"{name} is a data file of R that holds no data frame. Save one in it.")
    if part and part not in titles:
        raise InputError(f"{name} has no data frame '{part}'. {suggestion(part, titles)}")
    if not part and len(titles) > 1:
        raise InputError(
            f"{name} holds several data frames: {', '.join(titles[:20])}. "
            f"Name one, as in '{name}#{titles[0]}'."
        )
    return part or titles[0]


def _check_cells(name: str, rows: int, columns: int) -> None:
    limits.check_size(name, rows, columns)
    if rows * columns > limits.MAX_DATA_CELLS:
        raise InputError(
            f"{name} has more than {limits.MAX_DATA_CELLS:,} cells, which is the limit for a data "
            "file. Keep only the columns that you need, or export it as CSV."
        )


def _as_typed(values: Floats) -> Floats:
    """Undo single precision: 0.10000000149 was typed as 0.1, and is rounded as 0.1 is."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** (5 - np.floor(np.log10(np.abs(values))))
        short = np.round(values * scale) / scale
        return np.where(short.astype(np.float32) == values, short, values)
