"""Parquet files and folders, and Arrow files."""

import pyarrow as pa
import pyarrow.fs
import pyarrow.ipc

from sweeps.errors import InputError
from sweeps.prepare.limits import refuse_too_large
from sweeps.prepare.reading import Reading

from .stored import StoredFile


def read_parquet(file: StoredFile, reading: Reading) -> pa.Table:
    """A folder's parts may differ in their columns and in the width of their types."""
    from pyarrow.dataset import dataset as open_dataset
    from pyarrow.dataset import partitioning

    where = {"source": file.info.path, "filesystem": file.filesystem, "format": "parquet", "partitioning": "hive"}
    dataset = open_dataset(**where)
    if not (parts := list(dataset.get_fragments())):
        raise InputError(f"The folder {file.path} has no Parquet file. Name a file, or a folder of Parquet files.")
    stored = pa.unify_schemas([part.physical_schema for part in parts], promote_options="permissive")
    # The subfolders' values stay text, as in a CSV file: 01 need not be 1.
    keys = [pa.field(name, pa.string()) for name in dataset.schema.names if name not in stored.names]
    schema = pa.schema([*stored, *keys])
    where["partitioning"] = partitioning(pa.schema(keys), flavor="hive") if keys else None
    size = sum(group.total_byte_size for part in parts for group in part.row_groups)
    refuse_too_large(file.path, sum(part.metadata.num_rows for part in parts), len(schema), size, reading.memory_gb)
    return open_dataset(**where, schema=schema).to_table().replace_schema_metadata()


def read_arrow(file: StoredFile, reading: Reading) -> pa.Table:
    """In the file format, which is also Feather's, or as a stream."""
    with file.filesystem.open_input_file(file.info.path) as source:
        is_file = source.read(6) == b"ARROW1"
        source.seek(0)
        if is_file:
            reader = pyarrow.ipc.open_file(source)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = reader = pyarrow.ipc.open_stream(source)
        read, rows, size = [], 0, 0
        for batch in batches:
            rows, size = rows + len(batch), size + batch.nbytes
            whole = max(1, file.size / max(1, size))
            refuse_too_large(file.path, rows * whole * (size > 2**16), len(reader.schema), size, reading.memory_gb)
            read.append(batch)
        return pa.Table.from_batches(read, reader.schema).replace_schema_metadata()
