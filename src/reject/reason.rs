//! One reason for rejecting a line or a file.

use std::sync::Arc;

use crate::json::pointer::Place;
use crate::json::{EXTRA_DATA, Fault, FaultKind, Kind, MAX_DEPTH, Node, repr};

/// The most error text that one line gets.
pub const MAX_ERROR_BYTES: usize = 1 << 20;
pub const SAMPLE_BYTES: usize = 200;
const SAMPLE_KEYS: usize = 20;
/// The keyword of a `_rejected` row that a transform returned in place of all of a line, and that shows it as it came.
pub const WHOLE_LINE: &str = "whole_line";
/// The keyword of any other row that a transform returned. To judge that again could double rows, or load made-up text.
pub const OWN_ROW: &str = "own_row";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Code {
    InvalidUtf8,
    MalformedJson,
    DuplicateJsonKey,
    LineTooLarge,
    TooDeep,
    Schema,
    DoesNotFit,
    NoDeclaredFields,
    Transform,
    DuplicateId,
    File,
    BlankRecord,
    NonstandardJsonConstant,
    RecordMustBeObject,
    RecordCheck,
}

impl Code {
    pub fn name(self) -> &'static str {
        match self {
            Self::InvalidUtf8 => "invalid_utf8",
            Self::MalformedJson => "malformed_json",
            Self::DuplicateJsonKey => "duplicate_json_key",
            Self::LineTooLarge => "line_too_large",
            Self::TooDeep => "too_deep",
            Self::Schema => "schema",
            Self::DoesNotFit => "does_not_fit",
            Self::NoDeclaredFields => "no_declared_fields",
            Self::Transform => "transform",
            Self::DuplicateId => "duplicate_id",
            Self::File => "file",
            Self::BlankRecord => "blank_record",
            Self::NonstandardJsonConstant => "nonstandard_json_constant",
            Self::RecordMustBeObject => "record_must_be_object",
            Self::RecordCheck => "record_check",
        }
    }
}

/// What a summary says of an error. For `anyOf` and `oneOf`, it is the closest branch's error.
#[derive(Clone, Debug, Default)]
pub struct CauseDetail {
    pub path: String,
    pub keyword: Option<&'static str>,
    /// The keyword's value, as JSON.
    pub expected: Option<Arc<str>>,
    pub sample: Option<String>,
    /// The first keys of an object that was rejected for which keys it has, one to a line.
    /// A list would cost an allocation for each key of each rejected record.
    pub sample_keys: String,
    /// Whether the line looks like a part of a file that `framing="values"` would read.
    pub suggests_values_framing: bool,
}

impl CauseDetail {
    pub fn of_value(code: Code, path: String, keyword: Option<&'static str>, value: Node) -> Self {
        let mut sample_keys = String::new();
        if code == Code::NoDeclaredFields || matches!(keyword, Some("required" | "additionalProperties")) {
            sample_keys.reserve(SAMPLE_BYTES);
            for key in value.children().take(SAMPLE_KEYS).map(|member| member.key()) {
                if key.len() <= SAMPLE_BYTES && !key.contains('\n') {
                    sample_keys.push_str(key);
                    sample_keys.push('\n');
                }
            }
        }
        let is_array_of_records =
            value.kind() == Kind::Array && value.children().next().is_some_and(|item| item.kind() == Kind::Object);
        Self {
            suggests_values_framing: path.is_empty() && is_array_of_records,
            path,
            keyword,
            sample: Some(repr::of(value, SAMPLE_BYTES)),
            sample_keys,
            ..Self::default()
        }
    }
}

/// What is wrong in the branch of a union that came closest.
#[derive(Clone, Debug)]
pub struct Branch {
    pub pointer: String,
    pub keyword: Option<&'static str>,
    pub message: String,
}

#[derive(Clone, Debug)]
pub struct Reason {
    pub code: Code,
    /// None if the line was never read as a record.
    pub pointer: Option<String>,
    pub keyword: Option<&'static str>,
    pub message: String,
    pub closest: Option<Box<Branch>>,
    pub cause_detail: CauseDetail,
}

impl Reason {
    /// A reason that concerns a line's text, or a whole file.
    pub fn unread(code: Code, message: String) -> Self {
        Self { code, pointer: None, keyword: None, message, closest: None, cause_detail: CauseDetail::default() }
    }

    /// A reason that concerns a record as a whole.
    pub fn of_record(code: Code, message: String) -> Self {
        Self { pointer: Some(String::new()), ..Self::unread(code, message) }
    }

    pub fn of_value(code: Code, place: Place, value: Node, message: String) -> Self {
        let cause_detail = CauseDetail::of_value(code, place.path, None, value);
        Self { code, pointer: Some(place.pointer), keyword: None, message, closest: None, cause_detail }
    }

    pub fn repeated_key(root: Node, member: Node) -> Self {
        let message = format!("The key {} is repeated in one object", repr::of_str(member.key()));
        Self::of_value(Code::DuplicateJsonKey, Place::of(root, member), member, message)
    }

    pub fn invalid_utf8(bytes: &[u8]) -> Self {
        let offset = bytes.utf8_chunks().next().map_or(0, |chunk| chunk.valid().len());
        let byte = bytes.get(offset).copied().unwrap_or_default();
        Self::unread(Code::InvalidUtf8, format!("Invalid UTF-8: byte 0x{byte:02x} in position {offset}"))
    }

    /// `root` gives the tape, for faults that leave it complete.
    pub fn of_fault<'a>(fault: Fault, text: &str, root: impl FnOnce() -> Node<'a>) -> Self {
        let Some(entry) = fault.entry else {
            return match fault.kind {
                FaultKind::Syntax(words) => {
                    let mut reason = Self::unread(Code::MalformedJson, with_position(words, text, fault.offset));
                    let extra_data = text.get(fault.offset..).filter(|_| words == EXTRA_DATA);
                    reason.cause_detail.suggests_values_framing = is_part_of_values(text, extra_data);
                    reason
                }
                FaultKind::TooManyDigits(digits) => Self::unread(
                    Code::MalformedJson,
                    format!(
                        "Exceeds the limit (4300 digits) for integer string conversion: value has {digits} digits; \
                         use sys.set_int_max_str_digits() to increase the limit"
                    ),
                ),
                FaultKind::TooManyValues(limit) => Self::unread(
                    Code::LineTooLarge,
                    format!("The line has more than {limit} values; a larger max_line_bytes allows more"),
                ),
                _ => Self::unread(Code::TooDeep, format!("Nested more than {MAX_DEPTH} levels deep")),
            };
        };
        let root = root();
        let value = root.at_offset(entry);
        let (code, words) = match fault.kind {
            FaultKind::RepeatedKey => return Self::repeated_key(root, value),
            FaultKind::LoneSurrogate => {
                (Code::InvalidUtf8, format!("Lone surrogate {}", &text[fault.offset..fault.offset + 6]))
            }
            FaultKind::Constant => (Code::NonstandardJsonConstant, format!("{} is not standard JSON", value.text())),
            _ => (Code::DoesNotFit, format!("{} is too large for a double", value.text())),
        };
        let place = Place::of(root, value);
        let message = with_position(&format!("{words} at {}", repr::of_str(&place.pointer)), text, fault.offset);
        Self::of_value(code, place, value, message)
    }
}

/// Whether a malformed line starts an array or a pretty-printed object, or holds an object and then more.
fn is_part_of_values(line: &str, extra_data: Option<&str>) -> bool {
    if let Some(extra_data) = extra_data {
        return line.starts_with('{') && extra_data.starts_with([',', '{']);
    }
    match line.strip_prefix('[').map(str::trim_start) {
        Some("" | "{") => true,
        Some(item) => item.starts_with('{') && item.ends_with("},"),
        None => line == "{",
    }
}

/// Python counts characters, not bytes.
fn with_position(words: &str, text: &str, offset: usize) -> String {
    let before = &text[..text.floor_char_boundary(offset)];
    let line = 1 + before.bytes().filter(|&byte| byte == b'\n').count();
    let column = 1 + before.rsplit('\n').next().unwrap_or_default().chars().count();
    format!("{words}: line {line} column {column} (char {})", before.chars().count())
}

/// Keeps one line's messages and pointers within [`MAX_ERROR_BYTES`], and says so where it cuts.
pub fn cap_reasons(reasons: &mut Vec<Reason>) {
    const NOTE: &str = "... (error text cut at 1 MiB)";
    let mut room = MAX_ERROR_BYTES - 2 * NOTE.len();
    for (index, reason) in reasons.iter_mut().enumerate() {
        if let Some(branch) = &mut reason.closest {
            branch.message.truncate(branch.message.floor_char_boundary(room));
        }
        // Four bytes go on the quotes and separator around each message.
        let Some(left) = room.checked_sub(reason.message.len() + 4 + reason.pointer.as_ref().map_or(0, String::len))
        else {
            reason.message.truncate(reason.message.floor_char_boundary(room));
            reason.message.push_str(NOTE);
            return reasons.truncate(index + 1);
        };
        room = left;
    }
}
