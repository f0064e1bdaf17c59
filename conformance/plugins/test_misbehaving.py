"""A module can fail its own call, and nothing else."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from wasmtime import wat2wasm

from plugins.api import refusal
from plugins.modules import (
    LENGTH,
    MESSAGE,
    MESSAGE_SIZE,
    OFFSETS,
    SCRATCH,
    SIZE,
    TRIGGER,
    VALUES,
    echo,
    failing_on,
    misbehaving_on,
    misbehaving_on_text,
    put,
    scratch,
)

FOREVER = "(loop $again (br $again))"
DEFINITIONS = "(table $table 1 funcref) (func $recurse (call $recurse))"

FAULTS = {
    "loop": (FOREVER, "ran out of fuel"),
    "loop of fills": (
        "(loop $again (memory.fill (i32.const 0x100000) (i32.const 0) (i32.const 0x800000)) (br $again))",
        "ran out of fuel",
    ),
    "trap": ("(unreachable)", "it trapped"),
    "stray read": ("(drop (i32.load (i32.const -8)))", "out of bounds"),
    "recursion": ("(call $recurse)", "KiB of stack"),
    "growing memory": ("(loop $again (drop (memory.grow (i32.const 16))) (br $again))", "64 MiB of memory"),
    "growing table": ("(drop (table.grow $table (ref.null func) (i32.const 20000)))", "10000 elements"),
    "too few values": (put(LENGTH, 1), "1 values for 2 rows"),
    "too many values": (put(LENGTH, 3), "3 values for 2 rows"),
    "too few bytes": (put(SIZE, 15), "15 bytes of values"),
    "values outside": (put(VALUES, -8), "outside its memory"),
    "message": (scratch(0x6F0A6E) + put(MESSAGE, SCRATCH) + put(MESSAGE_SIZE, 3), "failed: n o"),
    "message outside": (put(MESSAGE, -1) + put(MESSAGE_SIZE, -1), "outside its memory"),
}

# The argument is ["!", "é"]: three bytes, with the offsets 0, 1 and 3.
TEXT_FAULTS = {
    "late start": (scratch(1, 1, 3) + put(OFFSETS, SCRATCH), "offsets"),
    "falling": (scratch(0, 4, 3) + put(OFFSETS, SCRATCH), "offsets"),
    "negative": (scratch(0, -1, 3) + put(OFFSETS, SCRATCH), "offsets"),
    "past the end": (scratch(0, 1, 4) + put(OFFSETS, SCRATCH), "offsets"),
    "offsets outside": (put(OFFSETS, -4), "outside its memory"),
    "split character": (scratch(0, 2, 3) + put(OFFSETS, SCRATCH), "not UTF-8"),
    "invalid UTF-8": (scratch(0xFFFFFF) + put(VALUES, SCRATCH), "not UTF-8"),
    "long value": (scratch(0, 0, 1025) + put(OFFSETS, SCRATCH) + put(SIZE, 1025), "the limit is 1024"),
}


@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_fails_its_call_alone(api, case):
    fault, cause = FAULTS[case]
    module = api.add(misbehaving_on(TRIGGER, fault, definitions=DEFINITIONS))
    status, message = refusal(api.try_eval(module, [1, TRIGGER]))
    assert (status, message.startswith("the plugin picky failed: ")) == (422, True)
    assert cause in message
    assert api.eval(module, [5, None, 6]) == [5, None, 6]


@pytest.mark.parametrize("case", TEXT_FAULTS)
def test_strings_that_come_back_are_checked(api, case):
    fault, cause = TEXT_FAULTS[case]
    module = api.add(misbehaving_on_text(fault, "texts"))
    status, message = refusal(api.try_eval(module, ["!", "é"]))
    assert status == 422
    assert cause in message
    assert api.eval(module, ["ü", "!"]) == ["ü", "!"]


def vectors(*pairs):
    return {"vectors": [{"arguments": arguments, "result": result} for arguments, result in pairs]}


REFUSED = {
    "empty": (lambda: b"", "not a WebAssembly module"),
    "text": (lambda: b"(module)", "not a WebAssembly module"),
    "cut short": (lambda: echo()[:-9], "cut short"),
    "ill-typed": (lambda: echo(apply="(i32.const 1)"), "not valid"),
    "imported function": (
        lambda: echo(definitions='(import "wasi_snapshot_preview1" "clock_time_get" (func))'),
        "imports wasi_snapshot_preview1.clock_time_get",
    ),
    "imported global": (lambda: echo(definitions='(import "env" "g" (global i32))'), "imports env.g"),
    "no memory": (lambda: bytes(wat2wasm("(module)")), "export its memory"),
    "no functions": (lambda: bytes(wat2wasm('(module (memory (export "memory") 1))')), "nunatak_describe"),
    "second memory": (lambda: echo(definitions="(memory 1)"), "not valid"),
    "relaxed SIMD": (
        lambda: echo(apply="(drop (i32x4.relaxed_trunc_f32x4_s (v128.const i64x2 0 0)))"),
        "not valid",
    ),
    "large memory": (lambda: echo(pages=1025), "64 MiB of memory"),
    "large table": (lambda: echo(definitions="(table 10001 funcref)"), "10000 elements"),
    "large module": (lambda: echo() + bytes(4 << 20), "the limit is 4194304"),
    "large function": (lambda: echo(apply="nop " * 140_000), "bytes in one function"),
    "many functions": (lambda: echo(definitions="(func)" * 10_000), "10003 functions"),
    "many locals": (lambda: echo(definitions=f"(func (local {'i32 ' * 1001}))"), "1001 locals"),
    "looping start": (lambda: echo(definitions=f"(func $spin {FOREVER}) (start $spin)"), "out of fuel"),
    "looping description": (lambda: echo(describe=f"{FOREVER} (i32.const 16)"), "out of fuel"),
    "description outside": (lambda: echo(describe="(i32.const -1)"), "does not end"),
    "not JSON": (lambda: echo(describe="(i32.const 17)"), "malformed"),
    "block outside": (lambda: echo(alloc="(i32.const -8)"), "outside its memory"),
    "block askew": (lambda: echo(alloc="(i32.const 0x40001)"), "multiple of 8"),
    "later ABI": (lambda: echo(declared={"abi": 2, "novelty": True}), "version 2 of the ABI"),
    "unknown type": (lambda: echo(kind="decimal"), "decimal"),
    "bad name": (lambda: echo("../echo"), "lower-case letters"),
    "no vectors": (lambda: echo(examples=()), "test vectors"),
    "short vector": (lambda: echo(declared=vectors(([], 1))), "wrong number of arguments"),
    "ill-typed vector": (lambda: echo(examples=("one",)), "must be a long"),
    "wrong vector": (lambda: echo(declared=vectors(([1], 1), ([2], 3))), "for [2] it returns 2, not 3"),
    "looping vector": (lambda: echo(apply=FOREVER), "out of fuel"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_an_upload_is_refused_with_its_cause(api, case):
    module, cause = REFUSED[case]
    before = api.get()
    status, message = refusal(api.try_add(module()))
    assert status in (400, 422)
    assert cause in message
    assert api.get() == before


def test_a_fault_in_the_last_batch_fails_the_whole_call(api):
    module, rows = api.add(failing_on(99_999)), list(range(100_000))
    assert api.eval(module, rows[:-1]) == rows[:-1]
    assert api.try_eval(module, rows).status_code == 422


def test_a_null_argument_gives_null_whatever_the_module_says(api):
    all_valid = "(i32.store (i32.load offset=4 (local.get $call)) (i32.const -1))"
    assert api.eval(api.add(echo(apply=all_valid)), [1, None, 3]) == [1, None, 3]


def test_nothing_outlives_a_batch(api):
    mark = "(global $used (mut i32) (i32.const 0))"
    alloc = f"""(if (i32.or (global.get $used) (i32.load (i32.const {SCRATCH}))) (then (unreachable)))
        (global.set $used (i32.const 1)) {scratch(1)} (i32.const 0x40000)"""
    module, rows = api.add(echo(definitions=mark, alloc=alloc)), list(range(70_000))
    assert api.eval(module, rows) == api.eval(module, rows) == rows


def test_arithmetic_gives_one_nan_on_every_processor(api):
    value = "(i32.load offset=40 (local.get $call))"
    quotient = f"(f64.store {value} (f64.div (f64.load {value}) (f64.load {value})))"
    # The long 0 has the bits of the double 0. Left alone, x86 would set the sign of 0 / 0.
    module = echo(apply=quotient, declared=vectors(([0], 0x7FF8 << 48)))
    assert api.eval(api.add(module), 0) == [0x7FF8 << 48]


def test_the_server_answers_while_modules_spin(server, api):
    module, s3 = api.add(misbehaving_on(TRIGGER, FOREVER)), server.client("s3")
    with ThreadPoolExecutor(16) as pool:
        calls = [pool.submit(api.try_eval, module, [TRIGGER] * 1024) for _ in range(16)]
        s3.create_bucket(Bucket="busy")
        s3.put_object(Bucket="busy", Key="key", Body=b"kept")
        assert {call.result().status_code for call in calls} == {422}
    assert s3.get_object(Bucket="busy", Key="key")["Body"].read() == b"kept"
