//! From stored bytes to UTF-8: decompression by content, then the text encoding.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use sirocco::{Format, inflate};

use super::framing::START_BYTES;
use crate::error::{Error, Result};

pub type Bytes<'s> = Box<dyn Read + Send + 's>;

const BUFFER_BYTES: usize = 64 << 10;

/// Compression is recognised by content. A name only hints at a file's size, or that it repeats another.
pub const COMPRESSION_SUFFIXES: [&str; 8] = [".gz", ".gzip", ".bgz", ".zst", ".zstd", ".bz2", ".xz", ".lzma"];
/// Formats that have no mark at their start.
const UNMARKED_FORMATS: [(&str, &str); 3] = [(".snappy", "Snappy"), (".br", "Brotli"), (".deflate", "Deflate")];
/// What `zstd --long=31` needs. The library's default refuses windows over 128 MiB.
const ZSTD_WINDOW_LOG: u32 = if usize::BITS == 64 { 31 } else { 30 };

pub fn has_compression_suffix(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    COMPRESSION_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}

/// Takes WHATWG labels, and Python's spellings of them.
pub fn encoding_for(name: &str) -> Result<&'static Encoding> {
    let dashed = name.to_lowercase().replace('_', "-").replace("-sig", "");
    let labels =
        [dashed.clone(), dashed.replace('-', ""), dashed.replace("16-", "16"), dashed.replace("cp932", "ms932")];
    let found = labels.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()));
    found.ok_or_else(|| {
        Error::Usage(format!("Unknown encoding {name:?}. Try a name such as utf-8, utf-16le, cp1252 or shift_jis."))
    })
}

enum Compression {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
    Lzma,
}

fn compression(head: &[u8]) -> Option<Compression> {
    match head {
        [0x1f, 0x8b, ..] => Some(Compression::Gzip),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Compression::Zstd),
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => Some(Compression::Bzip2),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Compression::Xz),
        [0x5d, 0, 0, ..] => Some(Compression::Lzma),
        _ => None,
    }
}

/// The encoding to decode from, unless it is UTF-8. A byte order mark outranks the one that was given.
fn other_encoding(head: &[u8], given: Option<&'static Encoding>) -> Option<&'static Encoding> {
    Encoding::for_bom(head).map(|(encoding, _)| encoding).or(given).filter(|encoding| *encoding != UTF_8)
}

/// Whether [`decoded`] would leave a file that starts so as it is.
pub(super) fn is_plain_text(name: &str, head: &[u8], encoding: Option<&'static Encoding>) -> bool {
    foreign_format(name, head).is_none() && other_encoding(head, encoding).is_none()
}

/// The first [`START_BYTES`] of the text, and all of it.
pub fn decoded<'s>(
    name: &str,
    stored: Bytes<'s>,
    encoding: Option<&'static Encoding>,
) -> io::Result<(Vec<u8>, Bytes<'s>)> {
    let (head, stored) = peeked(stored)?;
    let (head, text) = match compression(&head) {
        Some(compression) => peeked(decompressed(compression, BufReader::with_capacity(BUFFER_BYTES, stored))?)?,
        None => (head, stored),
    };
    if let Some(format) = foreign_format(name, &head) {
        return Err(io::Error::other(format!("it is {format}")));
    }
    match other_encoding(&head, encoding) {
        Some(encoding) => peeked(Box::new(Transcoded {
            input: BufReader::with_capacity(BUFFER_BYTES, text),
            decoder: Some(encoding.new_decoder()),
            output: Cursor::default(),
        })),
        None => Ok((head, text)),
    }
}

fn decompressed<'s>(compression: Compression, stored: BufReader<Bytes<'s>>) -> io::Result<Bytes<'s>> {
    Ok(match compression {
        Compression::Gzip => Box::new(Gzip(Some(inflate::Reader::new(Format::Gzip, stored)))),
        Compression::Zstd => {
            let mut decoder = zstd::Decoder::with_buffer(stored)?;
            decoder.window_log_max(ZSTD_WINDOW_LOG)?;
            Box::new(decoder)
        }
        Compression::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(stored)),
        Compression::Xz | Compression::Lzma => {
            let stream = liblzma::stream::Stream::new_auto_decoder(u64::MAX, liblzma::stream::CONCATENATED)?;
            Box::new(liblzma::bufread::XzDecoder::new_stream(stored, stream))
        }
    })
}

/// Files that would otherwise be rejected line by line, with no word of the cause.
fn foreign_format(name: &str, head: &[u8]) -> Option<String> {
    let not_json_lines = |format: &str| format!("{format} file, not JSON Lines");
    let unsupported = |format: &str| format!("compressed with {format}; unpack it first, or use gzip or zstd");
    let archive = |format: &str| format!("a {format} archive; give it as a source under a name that ends in .{format}");
    Some(match head {
        [b'P', b'K', 3, 4, ..] => archive("zip"),
        _ if matches!(head.get(257..265), Some(b"ustar\x0000" | b"ustar  \0")) => archive("tar"),
        [b'P', b'A', b'R', b'1', ..] => not_json_lines("a Parquet"),
        [b'O', b'b', b'j', 1, ..] => not_json_lines("an Avro"),
        [b'A', b'R', b'R', b'O', b'W', b'1', ..] => not_json_lines("an Arrow"),
        [0x04, 0x22, 0x4d, 0x18, ..] | [0x02, 0x21, 0x4c, 0x18, ..] => unsupported("LZ4"),
        [0xff, 6, 0, 0, b's', b'N', ..] | [0x82, b'S', b'N', b'A', b'P', ..] => unsupported("Snappy"),
        [b'7', b'z', 0xbc, 0xaf, ..] => unsupported("7-Zip"),
        [b'R', b'a', b'r', b'!', 0x1a, ..] => unsupported("RAR"),
        [b'L', b'Z', b'I', b'P', 1, ..] => unsupported("lzip"),
        [0x89, b'L', b'Z', b'O', ..] => unsupported("LZO"),
        [0x1f, 0x9d, ..] => unsupported("compress (.Z)"),
        [b'x', 0x01 | 0x9c | 0xda, ..] => unsupported("zlib"),
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => "UTF-32 text; save it as UTF-8".into(),
        _ if compression(head).is_some() => "compressed twice; unpack it once first".into(),
        _ => {
            let (_, format) =
                UNMARKED_FORMATS.iter().find(|(suffix, _)| name.to_ascii_lowercase().ends_with(suffix))?;
            let is_text = head.starts_with(b"{") && head.iter().all(|byte| *byte >= b' ' || byte.is_ascii_whitespace());
            (!is_text).then(|| unsupported(format))?
        }
    })
}

fn peeked(mut bytes: Bytes<'_>) -> io::Result<(Vec<u8>, Bytes<'_>)> {
    let mut head = Vec::with_capacity(START_BYTES);
    bytes.by_ref().take(START_BYTES as u64).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(bytes))))
}

/// Every member of a gzip file. It allows zero padding, as `gzip` and Python do.
struct Gzip<R>(Option<inflate::Reader<R>>);

impl<R: BufRead> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let length = member.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            let rest = member.get_mut();
            while let zeros @ 1.. = rest.fill_buf()?.iter().take_while(|byte| **byte == 0).count() {
                rest.consume(zeros);
            }
            let has_more = !rest.fill_buf()?.is_empty();
            self.0 = self
                .0
                .take()
                .filter(|_| has_more)
                .map(|member| inflate::Reader::new(Format::Gzip, member.into_inner()));
        }
        Ok(0)
    }
}

/// Decodes to UTF-8. What is malformed becomes the byte 0xFF, so that its line is rejected: the
/// ready-made readers put U+FFFD there, which would load as if it were data.
struct Transcoded<R> {
    input: R,
    decoder: Option<Decoder>,
    output: Cursor<Vec<u8>>,
}

impl<R: BufRead> Read for Transcoded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.output.read(buffer)?;
            let Some(decoder) = self.decoder.as_mut().filter(|_| length == 0 && !buffer.is_empty()) else {
                return Ok(length);
            };
            let input = self.input.fill_buf()?;
            let is_last = input.is_empty();
            self.output.set_position(0);
            let output = self.output.get_mut();
            output.resize(BUFFER_BYTES / 8, 0);
            let (result, read, written) = decoder.decode_to_utf8_without_replacement(input, output, is_last);
            output.truncate(written);
            self.input.consume(read);
            match result {
                DecoderResult::Malformed(..) => output.push(0xff),
                DecoderResult::InputEmpty if is_last => self.decoder = None,
                _ => {}
            }
        }
    }
}
