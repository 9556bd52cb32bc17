//! A file's records are the same however it is cut: in blocks from its start, or in ranges.

use std::io::{Cursor, Read};
use std::sync::Arc;

use cdm_jsonl::input::{
    Chunk, Content, Extent, Fetch, Framing, Hashing, LocalFile, ReadOptions, Reader, Signals, Slice, Source, Text,
};
use cdm_jsonl::json::Syntax;
use fastrand::Rng;

/// A record's line, length and kept bytes.
type Record = (u64, u64, Vec<u8>);

fn options(framing: Framing, chunk_bytes: usize) -> ReadOptions {
    ReadOptions {
        max_rows: None,
        framing,
        syntax: Syntax::Python,
        encoding: None,
        max_line_bytes: 300,
        chunk_bytes,
        hashing: Some(Hashing::Blocks),
        threads: 2,
    }
}

/// The records, and the file's text or its error.
fn records(source: Source, options: ReadOptions) -> (Vec<Record>, Result<Option<Box<Text>>, String>) {
    let (sources, signals) = ([source], Signals::default());
    let (mut reader, mut chunk) = (Reader::new(&sources, 0..1, options, &signals), Chunk::default());
    let mut records = Vec::new();
    while !reader.is_finished() {
        let claimed = reader.fill_or_claim(&mut chunk).unwrap();
        let mut rest = claimed.map(|(file, range)| file.read(range, &mut chunk).unwrap()).unwrap_or_default();
        if chunk.extent == Extent::FileFailed {
            records.clear();
        }
        loop {
            records.extend(chunk.spans.iter().map(|span| (span.line, span.length(), chunk.bytes(span).to_vec())));
            if !rest.refill(&mut chunk) {
                break;
            }
        }
    }
    let end = chunk.ends.pop().unwrap();
    (records, end.error.map_or(Ok(end.text), Err))
}

/// Gives at most so many bytes a read.
struct Trickle(Cursor<Vec<u8>>, usize);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.by_ref().take(self.1 as u64).read(buffer)
    }
}

fn stream(bytes: &[u8], most: usize) -> Source {
    let bytes = bytes.to_vec();
    let open =
        move || -> std::io::Result<Box<dyn Read + Send>> { Ok(Box::new(Trickle(Cursor::new(bytes.clone()), most))) };
    Source::new("a".into(), 0, Content::Stream(Arc::new(open), None))
}

/// A file that can only be read in ranges, and that claims to have `size` bytes.
fn in_store(bytes: &[u8], size: usize) -> Source {
    let bytes = bytes.to_vec();
    let fetch: Fetch =
        Arc::new(move |start, length| Ok(bytes.iter().skip(start as usize).take(length).copied().collect()));
    let ranges = Arc::new(move || Ok(Some((fetch.clone(), size as u64))));
    let content = Content::Stream(Arc::new(|| Err(std::io::Error::other("read as a stream"))), Some(ranges));
    Source { size: Some(size as u64), ..Source::new("a".into(), 0, content) }
}

fn random_lines(random: &mut Rng) -> Vec<u8> {
    let mut bytes = b"first".to_vec();
    for _ in 0..random.usize(1..60) {
        bytes.extend([&b"\n"[..], b"\r\n", b"\r", b"\n\n"][random.usize(..4)]);
        let most = [2, 10, 400, 40_000][random.usize(..25) / 8];
        bytes.extend(std::iter::repeat_n(random.u8(b'a'..=b'z'), random.usize(..most)));
    }
    bytes
}

#[test]
fn ranges_give_the_lines_numbers_and_hash_of_one_pass() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for seed in 0..150 {
        let random = &mut Rng::with_seed(seed);
        let bytes = random_lines(random);
        let expected = records(stream(&bytes, usize::MAX), options(Framing::Lines, 1 << 20));
        let options = options(Framing::Lines, (bytes.len() / random.usize(1..80)).max(1));
        std::fs::write(&file, &bytes).unwrap();
        assert_eq!(
            records(Source::new("a".into(), 0, Content::Path(LocalFile::new(file.path().into(), None))), options),
            expected
        );
        assert_eq!(records(in_store(&bytes, bytes.len()), options), expected);

        let (size, cut) = (bytes.len() as u64, random.u64(..=bytes.len() as u64));
        let slice = |bytes_of_slice, first_line| {
            let slice = Some(Slice { bytes: bytes_of_slice, first_line, size });
            records(Source { slice, ..in_store(&bytes, bytes.len()) }, options).0
        };
        let first = slice(0..cut, 1);
        let second = slice(cut..size, first.len() as u64 + 1);
        assert_eq!([first, second].concat(), expected.0);
    }
}

#[test]
fn a_prefix_hashes_as_the_text_did_when_it_ended_there() {
    for seed in 0..40 {
        let random = &mut Rng::with_seed(seed);
        let bytes = random_lines(random).repeat(8);
        let size = bytes.len() as u64;
        let prefixes = [random.u64(1..=size), random.u64(1..=size), 1 << 16, size].map(|length| length.min(size));
        let source = Source { prefixes: prefixes.to_vec(), ..in_store(&bytes, bytes.len()) };
        let hashes =
            |source, chunk_bytes| records(source, options(Framing::Lines, chunk_bytes)).1.unwrap().unwrap().hashes;
        let found = hashes(source, bytes.len() / random.usize(1..5)).unwrap().prefixes;
        for length in prefixes {
            let earlier = hashes(stream(&bytes[..length as usize], random.usize(1..100_000)), 1 << 20).unwrap();
            assert!(found.contains(&(length, earlier.whole)), "{seed}");
        }
    }
}

#[test]
fn a_text_that_grows_at_any_byte_gives_each_record_once_with_its_number() {
    let lines = &b"{\"a\": \"}\"}\r\n\n{\"b\": {\"c\": 1}}\rnot json\n{\"d\": []}\r\n{\"e\": 1}"[..];
    let values = &b"{\r\n \"a\": \"}\"\r\n}{\"b\": {\"c\": 1}}\n\n{\n \"d\": [1]\n}\n"[..];
    for (framing, bytes) in [(Framing::Lines, lines), (Framing::Values, values)] {
        let options = options(framing, 1 << 20);
        let (expected, whole) = records(stream(bytes, usize::MAX), options);
        for (first, second) in (0..bytes.len()).flat_map(|a| (a..bytes.len()).map(move |b| (a, b))) {
            let (mut found, mut text) = (Vec::new(), None::<Box<Text>>);
            for end in [first, second, bytes.len()] {
                if text.as_ref().is_some_and(|text| text.resume.offset < text.length) {
                    found.pop();
                }
                let source = if first % 2 == 0 { stream(&bytes[..end], 3) } else { in_store(&bytes[..end], end) };
                let source = Source { resume: text.map(|text| text.resume), end: Some(u64::MAX), ..source };
                let (more, end) = records(source, options);
                found.extend(more);
                text = end.unwrap();
            }
            assert_eq!(found, expected, "{first} {second}");
            assert_eq!(text.unwrap().resume, whole.clone().unwrap().unwrap().resume);
        }
    }
}

#[test]
fn a_range_of_very_many_lines_comes_in_several_chunks() {
    let bytes = b"\n".repeat(1_900_001);
    let (lines, _) = records(in_store(&bytes, bytes.len()), options(Framing::Lines, 1 << 20));
    assert!(lines.iter().map(|(line, ..)| *line).eq(1..=1_900_001));
}

#[test]
fn a_file_that_has_shrunk_fails_whole() {
    let bytes = b"a line\n".repeat(20_000);
    let (lines, end) = records(in_store(&bytes, bytes.len() + 50_000), options(Framing::Lines, 1000));
    assert!(lines.is_empty() && end.unwrap_err().starts_with("Cannot read a: it changed while"));
}

/// A byte at a time, the splitter has no block to skip through.
#[test]
fn values_are_found_alike_in_blocks_and_byte_by_byte() {
    let pieces =
        ["{", "}", "[", "]", "\"", "\\", "\\\"", ",", ":", "\n", "\r\n", " ", "1", "\"key\":", "\"a}[b\"", "\n{"];
    for seed in 0..200 {
        let random = &mut Rng::with_seed(seed);
        let mut text = String::new();
        for _ in 0..random.usize(..150) {
            text += pieces[random.usize(..pieces.len())];
            text += &["x", " "][random.usize(..2)].repeat(random.usize(..90).saturating_sub(60) * 3);
        }
        let in_blocks = records(stream(text.as_bytes(), usize::MAX), options(Framing::Values, 1 << 20));
        assert_eq!(in_blocks, records(stream(text.as_bytes(), 1), options(Framing::Values, 1)));
    }
}
