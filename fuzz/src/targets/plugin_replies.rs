//! What a module returns. An input is the type of the result, the number of rows, and the reply: the fields of a call
//! from `message` on, and the memory that they point into.

use std::sync::{Arc, OnceLock};

use arrow_array::{Array, BinaryArray};
use nunatak_plugins::{Argument, Plugin};
use serde_json::json;

const TYPES: [&str; 8] = ["boolean", "int", "long", "double", "string", "binary", "date", "timestamp"];
/// Where the module puts the reply.
const REPLY: u32 = 4096;
const FIELDS_BYTES: u32 = 24;

/// Its length in LEB128, and then itself.
fn sized(part: &[u8]) -> Vec<u8> {
    [&[part.len() as u8 | 0x80, (part.len() >> 7) as u8][..], part].concat()
}

/// A module that gives its first argument back as its reply.
fn echo(result: &str) -> Plugin {
    let declaration = json!({
        "abi": 1, "name": "echo", "result": result, "parameters": [{"name": "reply", "type": "binary"}],
        "vectors": [{"arguments": [null], "result": null}],
    });
    // describe returns 8, and alloc 131072.
    let (describe, alloc) = (b"\0\x41\x08\x0b", b"\0\x41\x80\x80\x08\x0b");
    let apply: [&[u8]; 4] = [
        b"\0",
        // memory.copy(REPLY, the argument's values, its size)
        b"\x41\x80\x20\x20\0\x28\x02\x28\x20\0\x28\x02\x2c\xfc\x0a\0\0",
        // memory.copy(call + 8, REPLY, FIELDS_BYTES)
        b"\x20\0\x41\x08\x6a\x41\x80\x20\x41\x18\xfc\x0a\0\0",
        b"\x0b",
    ];
    let code = [vec![3], sized(describe), sized(alloc), sized(&apply.concat())].concat();
    let data = [b"\x01\0\x41\x08\x0b".to_vec(), sized(declaration.to_string().as_bytes())].concat();
    let sections: [(u8, &[u8]); 6] = [
        (1, b"\x03\x60\0\x01\x7f\x60\x01\x7f\x01\x7f\x60\x01\x7f\0"),
        (3, b"\x03\0\x01\x02"),
        (5, b"\x01\0\x04"),
        (7, b"\x04\x06memory\x02\0\x10nunatak_describe\0\0\x0dnunatak_alloc\0\x01\x0dnunatak_apply\0\x02"),
        (10, &code),
        (11, &data),
    ];
    let mut module = b"\0asm\x01\0\0\0".to_vec();
    for (kind, section) in sections {
        module.push(kind);
        module.extend(sized(section));
    }
    Plugin::compile(&module).unwrap()
}

pub fn run(input: &[u8]) -> bool {
    static PLUGINS: [OnceLock<Plugin>; TYPES.len()] = [const { OnceLock::new() }; TYPES.len()];
    let [kind, rows, reply @ ..] = input else { return false };
    let (kind, rows) = (usize::from(*kind) % TYPES.len(), usize::from(*rows % 32) + 1);
    let plugin = PLUGINS[kind].get_or_init(|| echo(TYPES[kind]));
    let mut values = vec![&b""[..]; rows];
    values[0] = reply;
    let Ok(result) = plugin.call(&[Argument::Column(Arc::new(BinaryArray::from_vec(values)))], rows) else {
        return false;
    };
    assert_eq!((result.len(), result.data_type()), (rows, &plugin.declaration.result.arrow()));
    result.to_data().validate_full().unwrap();
    true
}

pub fn seeds() -> Vec<Vec<u8>> {
    let (offsets, values) = (REPLY + FIELDS_BYTES, REPLY + FIELDS_BYTES + 12);
    let reply = |kind: u8, message_size: u32, size: u32| {
        let words = [values, message_size, 2, offsets, values, size, 0, 2, 5];
        [&[kind, 1][..], &words.map(u32::to_le_bytes).concat(), "éabcdefghijklmn".as_bytes()].concat()
    };
    let sizes = (0..).zip([1, 8, 16, 16, 5, 5, 8, 16]);
    sizes.map(|(kind, size)| reply(kind, 0, size)).chain([reply(1, 9, 8)]).collect()
}
