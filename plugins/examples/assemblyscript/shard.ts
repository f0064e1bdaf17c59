// shard(tenant, shards): the CRC-32 of a string, modulo a number.
// It uses the ABI of docs/plugin-abi.md directly. To build it:
//
//   asc shard.ts --outFile shard.wasm --optimize --runtime stub --use abort=

const DECLARATION = `{
  "abi": 1,
  "name": "shard",
  "description": "The CRC-32 of a string, modulo a number of shards",
  "parameters": [{"name": "tenant", "type": "string"}, {"name": "shards", "type": "int"}],
  "result": "int",
  "vectors": [
    {"arguments": ["123456789", 1000], "result": 262},
    {"arguments": ["", 16], "result": null}
  ]
}`;

@unmanaged
class Column {
  length: u32;
  offsets: usize;
  values: usize;
  size: u32;
}

@unmanaged
class Call {
  rows: u32;
  validity: usize;
  message: usize;
  messageSize: u32;
}

const MOST_ROWS = 1024;
const RESULTS = memory.data(4 * MOST_ROWS);

// The result's column follows the call, and then each argument's.
function column(call: Call, position: u32): Column {
  return changetype<Column>(changetype<usize>(call) + offsetof<Call>() + position * offsetof<Column>());
}

// A constant has one value for all rows.
function index(column: Column, row: u32): u32 {
  return column.length == 1 ? 0 : row;
}

function crc32(start: usize, end: usize): u32 {
  let crc: u32 = 0xffffffff;
  for (let address = start; address < end; address++) {
    crc ^= load<u8>(address);
    for (let bit = 0; bit < 8; bit++) {
      crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
    }
  }
  return ~crc;
}

function fail(call: Call, message: string): void {
  const bytes = String.UTF8.encode(message);
  call.message = changetype<usize>(bytes);
  call.messageSize = bytes.byteLength;
}

export function nunatak_describe(): usize {
  return changetype<usize>(String.UTF8.encode(DECLARATION, true));
}

export function nunatak_alloc(size: usize): usize {
  return heap.alloc(size);
}

export function nunatak_apply(call: Call): void {
  const result = column(call, 0);
  const tenants = column(call, 1);
  const shards = column(call, 2);
  for (let row: u32 = 0; row < call.rows; row++) {
    const validity = call.validity + row / 8;
    const bit: u32 = 1 << row % 8;
    if (!(load<u8>(validity) & bit)) continue;

    const count = load<i32>(shards.values + 4 * index(shards, row));
    if (count < 1) {
      fail(call, "there must be at least one shard");
      return;
    }
    const offset = tenants.offsets + 4 * index(tenants, row);
    const start = tenants.values + load<u32>(offset);
    const end = tenants.values + load<u32>(offset + 4);
    if (start == end) {
      store<u8>(validity, load<u8>(validity) & ~bit);
    } else {
      store<u32>(RESULTS + 4 * row, crc32(start, end) % <u32>count);
    }
  }
  result.length = call.rows;
  result.values = RESULTS;
  result.size = 4 * call.rows;
}
