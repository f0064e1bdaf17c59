//! Writing Avro's binary encoding. Every optional value is the union `["null", T]`.

#[derive(Default)]
pub(crate) struct Encoder {
    pub(super) out: Vec<u8>,
}

impl Encoder {
    pub fn raw(&mut self, bytes: &[u8]) {
        self.out.extend_from_slice(bytes);
    }

    pub fn boolean(&mut self, value: bool) {
        self.out.push(u8::from(value));
    }

    pub fn long(&mut self, value: i64) {
        let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
        while zigzag >= 0x80 {
            self.out.push((zigzag as u8) | 0x80);
            zigzag >>= 7;
        }
        self.out.push(zigzag as u8);
    }

    pub fn int(&mut self, value: i32) {
        self.long(i64::from(value));
    }

    pub fn bytes(&mut self, value: &[u8]) {
        self.long(value.len() as i64);
        self.raw(value);
    }

    pub fn string(&mut self, value: &str) {
        self.bytes(value.as_bytes());
    }

    pub fn optional<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T)) {
        self.long(i64::from(value.is_some()));
        if let Some(value) = value {
            write(self, value);
        }
    }

    pub fn array<T>(&mut self, items: &[T], mut write: impl FnMut(&mut Self, &T)) {
        if !items.is_empty() {
            self.long(items.len() as i64);
            for item in items {
                write(self, item);
            }
        }
        self.long(0);
    }

    /// An optional array that is null when it has no items.
    pub fn array_or_null<T>(&mut self, items: &[T], write: impl FnMut(&mut Self, &T)) {
        self.long(i64::from(!items.is_empty()));
        if !items.is_empty() {
            self.array(items, write);
        }
    }
}
