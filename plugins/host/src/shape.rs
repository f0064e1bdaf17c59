//! Refuses a module that would cost too much to compile, from the sizes of its parts alone.

use crate::{Result, limits};

const CUSTOM: u8 = 0;
const IMPORTS: u8 = 2;
const CODE: u8 = 10;
const DATA: u8 = 11;

const MALFORMED: &str = "the module is cut short or malformed";

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn byte(&mut self) -> Result<u8, &'static str> {
        let (first, rest) = self.0.split_first().ok_or(MALFORMED)?;
        self.0 = rest;
        Ok(*first)
    }

    /// Unsigned LEB128.
    fn number(&mut self) -> Result<usize, &'static str> {
        let mut number = 0;
        for shift in [0, 7, 14, 21, 28] {
            let byte = self.byte()?;
            number |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(MALFORMED)
    }

    /// A length, and that many bytes.
    fn part(&mut self) -> Result<Reader<'a>, &'static str> {
        let length = self.number()?;
        let (part, rest) = self.0.split_at_checked(length).ok_or(MALFORMED)?;
        self.0 = rest;
        Ok(Reader(part))
    }
}

fn at_most(limit: usize, found: usize, what: &str) -> Result<(), String> {
    if found > limit {
        Err(format!("the module has {found} {what}, and the limit is {limit}"))
    } else {
        Ok(())
    }
}

pub fn check(module: &[u8]) -> Result<(), String> {
    at_most(limits::MODULE_BYTES, module.len(), "bytes")?;
    let sections = module.strip_prefix(b"\0asm\x01\0\0\0");
    let mut sections = Reader(sections.ok_or("this is not a WebAssembly module in the binary format")?);
    while !sections.0.is_empty() {
        let (kind, mut section) = (sections.byte()?, sections.part()?);
        match kind {
            CUSTOM => {}
            IMPORTS => check_imports(section)?,
            CODE => check_code(section)?,
            DATA => at_most(limits::SECTION_ITEMS, section.number()?, "data segments")?,
            _ => at_most(limits::SECTION_BYTES, section.0.len(), "bytes in a section of definitions")?,
        }
    }
    Ok(())
}

fn check_imports(mut section: Reader<'_>) -> Result<(), String> {
    if section.number()? == 0 {
        return Ok(());
    }
    let (from, name) = (section.part()?.0, section.part()?.0);
    let name = crate::excerpt(&String::from_utf8_lossy(&[from, name].join(&b'.')));
    Err(format!("the module imports {name}, and a plugin may import nothing"))
}

fn check_code(mut section: Reader<'_>) -> Result<(), String> {
    at_most(limits::CODE_BYTES, section.0.len(), "bytes of code")?;
    let functions = section.number()?;
    at_most(limits::SECTION_ITEMS, functions, "functions")?;
    for _ in 0..functions {
        let mut function = section.part()?;
        at_most(limits::FUNCTION_BYTES, function.0.len(), "bytes in one function")?;
        let mut locals = 0;
        for _ in 0..function.number()? {
            locals += function.number()?;
            at_most(limits::FUNCTION_LOCALS, locals, "locals in one function")?;
            // Any other type belongs to a feature that is off, and may take more than a byte.
            if !matches!(function.byte()?, 0x70 | 0x7b..=0x7f) {
                return Err("the module has a local of a type that is not supported".into());
            }
        }
    }
    Ok(())
}
