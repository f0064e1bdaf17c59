//! Turning bytes into text, a piece at a time.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::input::{Stream, read_up_to};
use crate::limits::{MAX_RECORD_BYTES, PIECE_BYTES};
use crate::{Result, RowError, invalid, shown};

const BOM: &[u8] = "\u{feff}".as_bytes();
/// An encoding is guessed from this much of the lines that are not ASCII.
const EVIDENCE_BYTES: usize = 1 << 20;

pub fn labelled(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or_else(|| invalid!("the encoding {} is unknown: try utf-8 or windows-1252", shown(label)))
}

/// By a byte order mark, the user's word, or the zeros that UTF-16 puts beside ASCII.
pub fn evident(head: &[u8], labelled: Option<&'static Encoding>) -> Option<&'static Encoding> {
    let zeros = |first: usize| head.iter().skip(first).step_by(2).filter(|byte| **byte == 0).count();
    let prevails = |many: usize, few: usize| many * 16 > head.len() && many > few * 4;
    let (even, odd) = (zeros(0), zeros(1));
    let by_zeros = if prevails(odd, even) { Some(UTF_16LE) } else { prevails(even, odd).then_some(UTF_16BE) };
    Encoding::for_bom(head).map(|(encoding, _)| encoding).or(labelled).or(by_zeros)
}

/// Text that is mostly UTF-8 is taken as damaged UTF-8, since a code page would garble the good part.
pub fn guess(mut stream: Stream) -> Result<&'static Encoding> {
    let (mut evidence, mut piece, mut is_done) = (Vec::<u8>::new(), Vec::<u8>::new(), false);
    while !is_done && evidence.len() < EVIDENCE_BYTES {
        piece.clear();
        is_done = read_up_to(&mut stream, PIECE_BYTES, &mut piece)?;
        for line in piece.split_inclusive(|byte| *byte == b'\n').filter(|line| !line.is_ascii()) {
            evidence.extend_from_slice(line);
        }
    }
    let (mut good, mut bad) = (0, 0);
    for chunk in evidence.utf8_chunks() {
        good += chunk.valid().chars().filter(|letter| !letter.is_ascii()).count();
        bad += chunk.invalid().len();
    }
    if good >= bad {
        return Ok(UTF_8);
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&evidence, is_done);
    Ok(detector.guess(None, Utf8Detection::Deny))
}

pub struct Feed {
    stream: Stream,
    encoding: Option<&'static Encoding>,
    decoder: Option<Decoder>,
    /// Half a character or half a line end.
    held: Vec<u8>,
    is_started: bool,
    /// The last piece has been given out.
    pub is_done: bool,
}

impl Feed {
    /// Without an encoding, bytes that are not UTF-8 are `Atypical`.
    pub fn new(stream: Stream, encoding: Option<&'static Encoding>) -> Self {
        let foreign = encoding.filter(|encoding| *encoding != UTF_8);
        let decoder = foreign.map(Encoding::new_decoder_without_bom_handling);
        Self { stream, encoding, decoder, held: Vec::new(), is_started: false, is_done: false }
    }

    /// `rest`, which is an unfinished record that starts on `line`, and then the next piece.
    pub fn extend(&mut self, rest: &str, line: u64) -> Result<String> {
        if rest.len() > MAX_RECORD_BYTES {
            let most = MAX_RECORD_BYTES >> 20;
            return Err(invalid!(
                "line {line}: the record is longer than {most} MiB, or a quote is not closed"
            ));
        }
        // The spare room is for text that the reader adds.
        let mut bytes = Vec::with_capacity(rest.len() + PIECE_BYTES + PIECE_BYTES / 8);
        bytes.extend_from_slice(rest.as_bytes());
        bytes.append(&mut self.held);
        if !self.read(&mut bytes)? {
            return Err(self.undecodable(&bytes, line));
        }
        if !self.is_started && bytes.starts_with(BOM) {
            bytes.drain(..BOM.len());
        }
        self.is_started = true;
        if !self.is_done {
            let is_start = |byte: &u8| *byte & 0xc0 != 0x80;
            let last = bytes.iter().rev().take(4).position(is_start).map(|back| bytes.len() - 1 - back);
            if let Some(last) = last.filter(|last| bytes[*last] == b'\r' || !bytes[*last].is_ascii()) {
                self.held = bytes.split_off(last);
            }
        }
        String::from_utf8(bytes)
            .map_err(|error| self.undecodable(&error.as_bytes()[..error.utf8_error().valid_up_to()], line))
    }

    /// Returns false if it stopped at bytes that the encoding does not have.
    fn read(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        let Some(decoder) = &mut self.decoder else {
            self.is_done = read_up_to(&mut self.stream, PIECE_BYTES, out)?;
            return Ok(true);
        };
        let (mut raw, start) = (Vec::new(), out.len());
        self.is_done = read_up_to(&mut self.stream, PIECE_BYTES, &mut raw)?;
        out.resize(start + decoder.max_utf8_buffer_length_without_replacement(raw.len()).unwrap_or(0), 0);
        let (result, _, written) =
            decoder.decode_to_utf8_without_replacement(&raw, &mut out[start..], self.is_done);
        out.truncate(start + written);
        Ok(result == DecoderResult::InputEmpty)
    }

    fn undecodable(&self, before: &[u8], first_line: u64) -> RowError {
        let Some(encoding) = self.encoding else { return RowError::Atypical };
        let line = first_line + count_lines(before);
        invalid!("line {line} is not valid {}: repair it, or set encoding", encoding.name())
    }
}

/// How many line ends of any kind the text has.
pub fn count_lines(text: &[u8]) -> u64 {
    let is_end = |at: &usize| text[*at] == b'\n' || text.get(*at + 1) != Some(&b'\n');
    memchr::memchr2_iter(b'\n', b'\r', text).filter(is_end).count() as u64
}
