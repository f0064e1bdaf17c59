"""Modules written in WebAssembly's text format: sound ones, and ones with a single fault."""

import json
from typing import Any

from wasmtime import wat2wasm

# The default vectors hold only 1 and 2, so a module that misbehaves on this value can be uploaded.
TRIGGER = 13

# Where `nunatak_apply` finds the fields of its result, from `$call`.
MESSAGE, MESSAGE_SIZE, LENGTH, OFFSETS, VALUES, SIZE = 8, 12, 16, 20, 24, 28
# Memory that a fault may use as it likes.
SCRATCH = 0x20000

TEMPLATE = """
(module
  {definitions}
  (memory (export "memory") {pages})
  (data (i32.const 16) "{declaration}\\00")
  (func (export "nunatak_describe") (result i32) {describe})
  (func (export "nunatak_alloc") (param $size i32) (result i32) {alloc})
  (func (export "nunatak_apply") (param $call i32) (local $row i32)
    ;; The result is the first argument's own column.
    (i64.store offset=16 (local.get $call) (i64.load offset=32 (local.get $call)))
    (i64.store offset=24 (local.get $call) (i64.load offset=40 (local.get $call)))
    {apply}))
"""


def echo(
    name: str = "echo",
    kind: str = "long",
    examples: tuple[Any, ...] = (1, 2),
    *,
    apply: str = "",
    definitions: str = "",
    describe: str = "(i32.const 16)",
    alloc: str = "(i32.const 0x40000)",
    pages: int = 160,
    declared: dict[str, Any] | None = None,
) -> bytes:
    """A transform that returns its argument. `apply` runs last, and `declared` changes the declaration."""
    declaration = {
        "abi": 1,
        "name": name,
        "description": "Returns its argument",
        "parameters": [{"name": "value", "type": kind}],
        "result": kind,
        "vectors": [{"arguments": [value], "result": value} for value in examples],
    } | (declared or {})
    escaped = "".join(f"\\{byte:02x}" for byte in json.dumps(declaration).encode())
    parts = {"definitions": definitions, "describe": describe, "alloc": alloc, "apply": apply}
    return bytes(wat2wasm(TEMPLATE.format(declaration=escaped, pages=pages, **parts)))


def put(field: int, value: int) -> str:
    """An instruction that sets a field of the call."""
    return f"(i32.store offset={field} (local.get $call) (i32.const {value}))"


def scratch(*words: int) -> str:
    """Instructions that write 32-bit words at SCRATCH."""
    stores = (
        f"(i32.store (i32.const {SCRATCH + 4 * at}) (i32.const {word}))" for at, word in enumerate(words)
    )
    return " ".join(stores)


def misbehaving_on(value: int, fault: str, name: str = "picky", definitions: str = "") -> bytes:
    """long → long. It returns its argument, and runs the instructions `fault` if a row holds `value`."""
    row = "(local.get $row)"
    address = f"(i32.add (i32.load offset=40 (local.get $call)) (i32.shl {row} (i32.const 3)))"
    byte = f"(i32.load8_u (i32.add (i32.load offset=4 (local.get $call)) (i32.shr_u {row} (i32.const 3))))"
    is_valid = f"(i32.and (i32.shr_u {byte} (i32.and {row} (i32.const 7))) (i32.const 1))"
    search = f"""
      (loop $rows
        (if (i32.and {is_valid} (i64.eq (i64.load {address}) (i64.const {value}))) (then {fault} (return)))
        (local.set $row (i32.add {row} (i32.const 1)))
        (br_if $rows (i32.lt_u {row} (i32.load offset=32 (local.get $call)))))"""
    examples = tuple(example for example in (1, 2, 3) if example != value)[:2]
    return echo(name, "long", examples, apply=search, definitions=definitions)


def failing_on(value: int) -> bytes:
    """`picky`, long → long. It returns its argument, passes its vectors, and traps on `value`."""
    return misbehaving_on(value, "(unreachable)")


def misbehaving_on_text(fault: str, name: str) -> bytes:
    """string → string. It returns its argument, and runs `fault` if the first starts with `!`."""
    first = "(i32.load8_u (i32.load offset=40 (local.get $call)))"
    return echo(name, "string", ("a", "é"), apply=f"(if (i32.eq {first} (i32.const 33)) (then {fault}))")
