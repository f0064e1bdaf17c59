//! The counts inside an expanded page that decide how much the parquet crate allocates for it.

use bytes::Buf;
use parquet::basic::Encoding;
use parquet::column::page::Page;
use parquet::schema::types::ColumnDescriptor;

/// In a dictionary of byte arrays, each of which follows its length.
pub fn longest_entry(mut entries: &[u8]) -> usize {
    let mut longest = 0;
    while let Ok(length) = entries.try_get_u32_le()
        && let Some(rest) = entries.get(length as usize..)
    {
        (longest, entries) = (longest.max(length as usize), rest);
    }
    longest
}

/// How many lengths a delta-encoded page of byte arrays declares. `None` if that is more than its values need.
pub fn delta_lengths(page: &Page, column: &ColumnDescriptor) -> Option<usize> {
    let (mut values, mut lengths) = (after_levels(page, column)?, 0);
    // Prefixes, and then suffixes.
    let runs = if page.encoding() == Encoding::DELTA_BYTE_ARRAY { 2 } else { 1 };
    for _ in 0..runs {
        if !values.is_empty() {
            lengths += skip_deltas(&mut values, page.num_values() as usize)?;
        }
    }
    Some(lengths)
}

fn after_levels<'a>(page: &'a Page, column: &ColumnDescriptor) -> Option<&'a [u8]> {
    let mut rest = &page.buffer()[..];
    match page {
        Page::DataPage { rep_level_encoding, def_level_encoding, num_values, .. } => {
            let levels =
                [(column.max_rep_level(), rep_level_encoding), (column.max_def_level(), def_level_encoding)];
            for (highest, encoding) in levels.into_iter().filter(|(highest, _)| *highest > 0) {
                let length = if *encoding == Encoding::RLE {
                    rest.try_get_u32_le().ok()? as usize
                } else {
                    (*num_values as usize * (highest.ilog2() as usize + 1)).div_ceil(8)
                };
                rest = rest.get(length..)?;
            }
            Some(rest)
        }
        Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
            rest.get(*rep_levels_byte_len as usize + *def_levels_byte_len as usize..)
        }
        Page::DictionaryPage { .. } => None,
    }
}

fn varint(rest: &mut &[u8]) -> Option<usize> {
    let mut value = 0u64;
    for shift in (0..64u32).step_by(7) {
        let byte = rest.try_get_u8().ok()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value as usize);
        }
    }
    None
}

/// Passes a run of `DELTA_BINARY_PACKED`, and gives its count, which may be up to `most`.
fn skip_deltas(rest: &mut &[u8], most: usize) -> Option<usize> {
    let (block, miniblocks, count, _first) = (varint(rest)?, varint(rest)?, varint(rest)?, varint(rest)?);
    let each = block.checked_div(miniblocks).filter(|each| *each > 0 && count <= most)?;
    let mut left = count.saturating_sub(1);
    while left > 0 {
        let _least = varint(rest)?;
        let (widths, mut packed) = (*rest).split_at_checked(miniblocks)?;
        for width in widths {
            if left > 0 {
                // Some writers do not pad the last miniblock.
                packed = packed.get(each.checked_mul(usize::from(*width))? / 8..).unwrap_or_default();
                left = left.saturating_sub(each);
            }
        }
        *rest = packed;
    }
    Some(count)
}
