//! Finds where records start and end in a stream of bytes, whatever the size of the blocks it comes in.

use std::io;

use super::values::skip_plain;

/// How much of a record over the limit is kept, to show in `_rejected`.
pub const OVERSIZE_SAMPLE: usize = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Framing {
    /// `Lines`, unless the file's start cannot be a line of records. It is settled before a file is split.
    #[default]
    Auto,
    /// One record a line; LF, CRLF or CR ends it.
    Lines,
    /// Any run of JSON values. A top-level array stands for its elements.
    Values,
    /// Only LF ends a line, and belongs to it. The bytes are not decoded.
    Raw,
}

/// One record in a chunk's bytes.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: u32,
    pub end: u32,
    /// The source's index.
    pub file: u32,
    /// The line where it starts, from 1.
    pub line: u64,
    /// Bytes that were not kept; above zero if and only if the record is over the limit.
    pub dropped: u64,
}

impl Span {
    /// A record of `length` bytes, of which all are at `start` if it is within `limit`.
    pub fn new(start: usize, length: u64, limit: usize, file: usize, line: u64) -> Self {
        let kept = if length > limit as u64 { limit.min(OVERSIZE_SAMPLE) } else { length as usize };
        Self { start: start as u32, end: (start + kept) as u32, file: file as u32, line, dropped: length - kept as u64 }
    }

    pub fn length(&self) -> u64 {
        u64::from(self.end - self.start) + self.dropped
    }
}

/// The state of one file. Offsets are in the chunk's buffer.
#[derive(Clone)]
pub struct Splitter {
    framing: Framing,
    limit: usize,
    file: usize,
    /// Where the unfinished record starts.
    pub start: usize,
    scanned: usize,
    dropped: u64,
    line: u64,
    after_cr: bool,
    values: ValueState,
}

#[derive(Clone, Default)]
struct ValueState {
    /// The line where the unfinished value starts, if there is one.
    open_since: Option<u64>,
    depth: usize,
    in_string: bool,
    escaped: bool,
    in_array: bool,
    last_token: u8,
    last_token_line: u64,
}

impl Splitter {
    pub fn new(framing: Framing, limit: usize, file: usize, start: usize) -> Self {
        Self {
            framing,
            limit,
            file,
            start,
            scanned: start,
            dropped: 0,
            line: 1,
            after_cr: false,
            values: ValueState::default(),
        }
    }

    /// For lines of any length. If the bytes start `within_line`, what is left of that one has the number 0.
    pub fn within_file(file: usize, within_line: bool) -> Self {
        Self { line: u64::from(!within_line), ..Self::new(Framing::Lines, usize::MAX, file, 0) }
    }

    pub fn at_line(self, line: u64) -> Self {
        Self { line, ..self }
    }

    pub fn is_inside_value(&self) -> bool {
        self.values.depth > 0 || self.values.in_string || self.values.in_array
    }

    /// The number of the unfinished line.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// Follows the bytes when the first `by` of the buffer are taken away.
    pub fn shift(&mut self, by: usize) {
        self.start -= by;
        self.scanned -= by;
    }

    /// Adds the records that end in the new part of `bytes`. Returns how much of `bytes` to keep,
    /// which is less than all of it while a record is over the limit.
    pub fn scan(&mut self, bytes: &[u8], spans: &mut Vec<Span>) -> usize {
        let from = self.scanned;
        match self.framing {
            Framing::Raw => {
                for end in memchr::memchr_iter(b'\n', &bytes[from..]) {
                    self.emit(from + end + 1, self.line, spans);
                    self.line += 1;
                }
            }
            Framing::Auto | Framing::Lines => {
                for end in memchr::memchr2_iter(b'\n', b'\r', &bytes[from..]).map(|end| from + end) {
                    if !(self.after_cr && bytes[end] == b'\n' && end == self.start) {
                        self.emit(end, self.line, spans);
                        self.line += 1;
                    }
                    self.start = end + 1;
                    self.after_cr = bytes[end] == b'\r';
                }
            }
            Framing::Values => self.scan_values(bytes, from, spans),
        }
        let unfinished = bytes.len() - self.start;
        let keep =
            if self.dropped > 0 || unfinished > self.limit { unfinished.min(OVERSIZE_SAMPLE) } else { unfinished };
        self.dropped += (unfinished - keep) as u64;
        self.scanned = self.start + keep;
        self.scanned
    }

    /// Call it at the end of a file.
    pub fn refuse_open_array(&self) -> io::Result<()> {
        if self.values.in_array {
            return Err(io::Error::other("it ends inside a JSON array, so it is cut short"));
        }
        Ok(())
    }

    /// Adds the last record, if the file does not end with a terminator.
    pub fn finish(&mut self, spans: &mut Vec<Span>) {
        if self.start < self.scanned {
            self.emit(self.scanned, self.values.open_since.unwrap_or(self.line), spans);
        }
    }

    #[inline]
    fn emit(&mut self, end: usize, line: u64, spans: &mut Vec<Span>) {
        let length = (end - self.start) as u64 + std::mem::take(&mut self.dropped);
        spans.push(Span::new(self.start, length, self.limit, self.file, line));
        self.start = end;
    }

    fn end_value(&mut self, end: usize, spans: &mut Vec<Span>) {
        if let Some(line) = self.values.open_since.take() {
            self.emit(end, line, spans);
        }
        self.values.depth = 0;
        self.values.in_string = false;
        self.values.escaped = false;
    }

    fn scan_values(&mut self, bytes: &[u8], mut at: usize, spans: &mut Vec<Span>) {
        while at < bytes.len() {
            self.scan_value_byte(bytes[at], at, spans);
            at += 1;
            let state = &mut self.values;
            // After a line's first token, most bytes of a container change nothing but these two.
            if state.depth > 0 && !state.escaped && state.last_token_line == self.line {
                let start = at;
                (at, state.in_string) = skip_plain(bytes, at, state.in_string);
                let last = bytes[start..at].iter().rfind(|byte| !matches!(byte, b' ' | b'\t'));
                state.last_token = if state.in_string { b'"' } else { last.copied().unwrap_or(state.last_token) };
            }
        }
    }

    /// Tracks strings and brackets only. The parser judges each value.
    #[inline]
    fn scan_value_byte(&mut self, byte: u8, at: usize, spans: &mut Vec<Span>) {
        let is_line_end = matches!(byte, b'\n' | b'\r');
        self.line += u64::from(is_line_end && !(self.after_cr && byte == b'\n'));
        self.after_cr = byte == b'\r';
        let state = &mut self.values;
        if state.in_string {
            // No string spans lines, so a missing quote costs one record at most.
            state.in_string = !is_line_end && (state.escaped || byte != b'"');
            state.escaped = state.in_string && !state.escaped && byte == b'\\';
            if !state.in_string && state.depth == 0 {
                self.end_value(at + usize::from(!is_line_end), spans);
            }
            return self.skip_if_between(at);
        }
        let is_space = is_line_end || matches!(byte, b' ' | b'\t');
        let ends_scalar = state.depth == 0 && (is_space || matches!(byte, b',' | b'{' | b'[' | b']'));
        // A brace that starts a line where no value may start means that the last record was cut short.
        let restarts =
            byte == b'{' && state.last_token_line < self.line && !matches!(state.last_token, b':' | b',' | b'[');
        if !is_space {
            state.last_token = byte;
            state.last_token_line = self.line;
        }
        if ends_scalar || restarts {
            self.end_value(at, spans);
        }
        let state = &mut self.values;
        if state.open_since.is_none() {
            match byte {
                b'[' if !state.in_array => state.in_array = true,
                b']' if state.in_array => state.in_array = false,
                // Separators, and the bytes of a byte order mark.
                b',' | 0xef | 0xbb | 0xbf => {}
                _ if is_space => {}
                _ => state.open_since = Some(self.line),
            }
            if state.open_since.is_none() {
                return self.skip_if_between(at);
            }
        }
        match byte {
            b'"' => state.in_string = true,
            b'{' | b'[' => state.depth += 1,
            b'}' | b']' if state.depth <= 1 => self.end_value(at + 1, spans),
            b'}' | b']' => state.depth -= 1,
            _ => {}
        }
    }

    fn skip_if_between(&mut self, at: usize) {
        if self.values.open_since.is_none() {
            self.start = at + 1;
        }
    }
}
