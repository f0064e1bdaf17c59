"""Files that go beyond a limit, most of them small and expanding hugely."""

import json
from functools import partial

import pyarrow as pa

from limits import bombs
from limits import parquet_bombs as parquet
from limits.caps import MIB
from limits.trial import Case, Trial


def heavy_metadata(trial: Trial) -> str:
    text = trial.table.metadata.model_dump_json().removesuffix("}")
    return trial.register(f'{text}, "extra": {bombs.objects(2_000_000)}}}'.encode())


def heavy_change_event(trial: Trial) -> str:
    event = json.dumps({"op": "c", "after": {"id": 1}, "ts_ms": 1})
    record = f'{{"schema": {{"fields": {bombs.objects(1_000_000)}}}, "payload": {event}}}'
    return trial.load(record.encode(), "?debezium=true&key=id")


def heavy_delta_log(trial: Trial) -> str:
    action = f'{{"metaData": {bombs.objects(2_000_000)}}}'
    return trial.import_files({f"_delta_log/{0:020}.json": action.encode()})


def import_copies(trial: Trial, file: bytes, count: int) -> str:
    return trial.import_files({f"{number}.parquet": file for number in range(count)}, dry_run=True)


METADATA = "Metadata file, manifest list or manifest"
AVRO = "Avro data, decompressed"
FOOTER = "Parquet footer"
PAGE = "Parquet page"
HELD = "Pages of a row group, held at once"
BATCH = "Values from dictionaries or of fixed length, in a batch of Parquet rows"
ARROW = "Gzipped Parquet or Arrow file, inflated; an Arrow message; all its dictionaries"
TURNS = "Memory of heavy parses together"
Long = partial(Case, is_long=True)

TABLE_FILES = [
    Case(METADATA, "400.*expands to more than 256 MiB", lambda t: t.register(bombs.gzipped_once(4096)), 800),
    Long(METADATA, "400.*larger than 256 MiB", lambda t: t.commit_list(bytes(256 * MIB + 1))),
    Case("Metadata file, parsed", "400.*too many values", heavy_metadata),
    Case(AVRO, "400.*block holds over", lambda t: t.commit_list(bombs.padded_list(65, 1)), 300),
    Long(AVRO, "400.*file holds over", lambda t: t.commit_list(bombs.padded_list(32, 1000)), 700),
    Long(AVRO, "400.*decodes to over", lambda t: t.commit_list(bombs.list_of_millions()), 2500),
    Case(
        "Avro header",
        "400.*1024 keys",
        lambda t: t.commit_list(bombs.manifest_list(header={f"k{n}": "" for n in range(1024)})),
    ),
    Case(
        "Avro header",
        "400.*longer than",
        lambda t: t.commit_list(bombs.manifest_list(header={"avro.schema": " " * 5 * MIB})),
    ),
    Case(
        "Avro header", "400.*32 levels", lambda t: t.commit_list(bombs.manifest_list(bombs.nested_arrays(33)))
    ),
    Case(
        "Avro header",
        "400.*too many values",
        lambda t: t.commit_list(bombs.manifest_list(header={"avro.schema": bombs.objects(500_000)})),
    ),
    Case("Values in an Avro file", "400.*take no bytes", lambda t: t.commit_list(bombs.list_of_nulls())),
    Long(TURNS, "400.*decodes to over", lambda t: t.commit_lists_at_once(bombs.list_of_millions(), 8), 3500),
    Long(TURNS, "200", lambda t: import_copies(t, parquet.empty_groups(200, 1000), 32), 1500),
]

PARQUET = [
    Long(FOOTER, "400.*footer takes", lambda t: t.load(parquet.long_footer())),
    Case(FOOTER, "400.*96 levels", lambda t: t.load(parquet.nested(20_000))),
    Case(FOOTER, "400.*65536 columns", lambda t: t.load(parquet.wide(1_000_000))),
    Case(FOOTER, "400.*column chunks", lambda t: t.load(parquet.empty_groups(1100, 1000)), 128),
    Case(
        "Footer of an imported file", "200.*96 levels", lambda t: import_copies(t, parquet.nested(20_000), 1)
    ),
    Case(
        "Footer of an imported file",
        "200.*ORC footer holds over",
        lambda t: t.import_files({"a.orc": bombs.orc_with_footer_of(1000)}),
    ),
    Case(PAGE, "400.*more than 1 GiB", lambda t: t.load(parquet.declaring_two_gibibytes())),
    Long(PAGE, "400.*more than 1 GiB", lambda t: t.load(parquet.expanding(parquet.GZIP, 16_384)), 2600),
    Long(PAGE, "400.*more than 1 GiB", lambda t: t.load(parquet.expanding(parquet.ZSTD, 16_384)), 2600),
    Long(PAGE, "400.*more than 1 GiB", lambda t: t.load(parquet.expanding(parquet.LZ4, 3072)), 2600),
    Case(PAGE, "400.*more values than it holds", lambda t: t.load(parquet.countless_dictionary())),
    Case(PAGE, "400.*more lengths", lambda t: t.load(parquet.countless_lengths(parquet.DELTA_LENGTHS))),
    Case(PAGE, "400.*more lengths", lambda t: t.load(parquet.countless_lengths(parquet.DELTA_BYTES))),
    Case(PAGE, "400.*header is damaged", lambda t: t.load(parquet.slow_header())),
    Case(HELD, "400.*1 GiB at once", lambda t: t.load(parquet.endless_list())),
    Long(
        HELD, "400.*1 GiB at once", lambda t: t.load(parquet.expanding(parquet.ZSTD, 64, columns=1000)), 2600
    ),
    Case(BATCH, "400.*256 MiB", lambda t: t.load(parquet.vast_nulls())),
    Long(
        BATCH,
        '200.*"records":8192',
        lambda t: t.load(parquet.repeating_a_long_value(8192, MIB // 2), "?dry_run=true"),
        1500,
    ),
]

LOADS = [
    Case(
        "ORC file",
        "200.*ORC footer holds over",
        lambda t: t.import_files({"a.orc": bombs.orc_with_footer_of(9)}),
    ),
    Case(
        "Avro data file",
        "200.*header holds over",
        lambda t: t.import_files({"a.avro": bombs.manifest_list(header={"a": " " * 16 * MIB})}),
    ),
    Case(
        "Avro data file",
        "200.*levels",
        lambda t: t.import_files({"a.avro": bombs.manifest_list(bombs.nested_arrays(65))}),
    ),
    Case("CSV or JSON record", "400.*16 MiB", lambda t: t.load(bombs.gzipped(b'{"a": "', b"v", 4096)), 128),
    Case("CSV or JSON record", "400.*16 MiB", lambda t: t.load(bombs.gzipped(b'a,b\n1,"', b"v", 4096)), 128),
    Case("CSV or JSON record", "400.*too many values", heavy_change_event),
    Case(
        "Columns of an input",
        "400.*4096",
        lambda t: t.load(json.dumps({f"c{n}": 1 for n in range(4097)}).encode()),
    ),
    Case("Columns of an input", "400.*1024", lambda t: t.load(json.dumps({"c" * 1025: 1}).encode())),
    Case(
        "Depth of a JSON value, of a stated type",
        "400.*128",
        lambda t: t.load(b'{"a": ' + b"[" * MIB + b"]" * MIB + b"}"),
    ),
    Long(ARROW, "400.*256 MiB", lambda t: t.load(bombs.gzipped(b"PAR1", b"\0", 4096)), 800),
    Case(ARROW, "400.*256 MiB", lambda t: t.load(bombs.arrow_zeros("zstd"))),
    Case(ARROW, "400.*more than it declares", lambda t: t.load(bombs.arrow_zeros("lz4", declared=1024))),
    Case(
        "Values in a column of an Arrow batch",
        "400.*268435456 values",
        lambda t: t.load(bombs.arrow_stream(pa.nulls(1 << 30))),
    ),
    Case(
        "Nested values in one column of a batch",
        "400.*too many nested values",
        lambda t: t.load(bombs.arrow_stream(pa.ListArray.from_arrays([0, 1 << 27], pa.nulls(1 << 27)))),
    ),
    Case("Delta log", "400.*too many values", heavy_delta_log),
]

CASES = [*TABLE_FILES, *PARQUET, *LOADS]
