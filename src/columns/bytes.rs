//! String and binary columns, and the offsets that they share with lists.

use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{
    ArrayRef, BinaryArray, DictionaryArray, FixedSizeBinaryArray, LargeBinaryArray, LargeStringArray, StringArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, Field};
use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::{JSON_LABEL, label};
use crate::json::text::{self, Style};
use crate::json::{Kind, Mark, Node, repr};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Takes a buffer's contents. A copy has no spare room to hold on to, and leaves the buffer in cache
/// for the next batch; one that a long line has swollen is given up instead.
pub fn take_batch<T: Copy>(values: &mut Vec<T>) -> Vec<T> {
    if size_of_val(values.as_slice()) > 8 << 20 {
        return std::mem::take(values);
    }
    let copy = values.clone();
    values.clear();
    copy
}

/// Where each row's bytes or items end. Rows that were skipped are empty.
pub struct Offsets(Vec<i32>);

impl Offsets {
    pub fn new() -> Self {
        Self(vec![0])
    }

    #[inline(always)]
    pub fn end(&self) -> usize {
        self.0.last().map_or(0, |end| *end as usize)
    }

    /// Fails past Arrow's limit of 2 GiB for one batch of one column.
    #[inline(always)]
    pub fn put(&mut self, row: usize, end: usize) -> Option<()> {
        if self.0.len() <= row {
            self.0.resize(row + 1, self.end() as i32);
        }
        self.0.push(end.try_into().ok()?);
        Some(())
    }

    pub fn truncate(&mut self, rows: usize) {
        self.0.truncate(rows + 1);
    }

    pub fn finish(&mut self, rows: usize) -> OffsetBuffer<i32> {
        if self.end() == 0 {
            self.truncate(0);
            return OffsetBuffer::new_zeroed(rows);
        }
        self.0.resize(rows + 1, self.end() as i32);
        let offsets = take_batch(&mut self.0);
        self.0.push(0);
        OffsetBuffer::new(offsets.into())
    }
}

pub fn widened(offsets: &OffsetBuffer<i32>) -> OffsetBuffer<i64> {
    OffsetBuffer::new(offsets.iter().map(|&offset| i64::from(offset)).collect())
}

/// Which values a column takes, and as what.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rule {
    Strings,
    /// Any scalar, as Python prints it.
    Scalars,
    /// Scalars as above, and containers as `json.dumps` writes them: a plain string in `OUTPUT_SCHEMAS`.
    Anything,
    Json,
    Base64,
    Base16,
}

pub struct Bytes {
    rule: Rule,
    /// The length that every value must have.
    width: Option<usize>,
    offsets: Offsets,
    data: Vec<u8>,
    scratch: String,
}

impl Bytes {
    /// With `json_is_text`, strings bound for a JSON column are JSON already.
    pub fn new(field: &Field, json_is_text: bool) -> Self {
        let data_type = match field.data_type() {
            DataType::Dictionary(_, values) => values,
            other => other,
        };
        let rule = match (data_type.is_string(), label(field)) {
            (false, Some(label)) if label.contains("base16") => Rule::Base16,
            (false, _) => Rule::Base64,
            (true, Some(JSON_LABEL)) if !json_is_text => Rule::Json,
            (true, Some(JSON_LABEL) | None) => Rule::Anything,
            (true, Some(label)) if label.split(" | ").all(|part| part.starts_with("string")) => Rule::Strings,
            (true, Some(_)) => Rule::Scalars,
        };
        let width = if let DataType::FixedSizeBinary(width) = data_type { Some(*width as usize) } else { None };
        Self { rule, width, offsets: Offsets::new(), data: Vec::new(), scratch: String::new() }
    }

    #[inline(always)]
    pub fn put(&mut self, row: usize, node: Node) -> Option<()> {
        let is_plain = matches!(self.rule, Rule::Strings | Rule::Scalars | Rule::Anything);
        if is_plain && node.kind() == Kind::String && node.entry().mark == Mark::None {
            self.data.extend_from_slice(node.text().as_bytes());
        } else {
            self.convert(node)?;
        }
        self.offsets.put(row, self.data.len())
    }

    #[inline(never)]
    fn convert(&mut self, node: Node) -> Option<()> {
        let is_bytes = node.entry().mark == Mark::Bytes;
        let start = self.data.len();
        self.scratch.clear();
        match (self.rule, node.kind()) {
            (Rule::Json, _) => text::push(&mut self.scratch, node, Style::Compact),
            (Rule::Scalars | Rule::Anything, Kind::Float) if node.entry().mark != Mark::Decimal => {
                repr::push_float(&mut self.scratch, node.as_float())
            }
            (Rule::Scalars | Rule::Anything, Kind::Bool | Kind::Int | Kind::BigInt | Kind::Float)
            | (Rule::Anything, Kind::Array | Kind::Object) => {
                text::push(&mut self.scratch, node, Style::Python);
            }
            (Rule::Base16, Kind::String) if !is_bytes => {
                for pair in node.text().as_bytes().chunks(2) {
                    let digit = |at: usize| char::from(*pair.get(at)?).to_digit(16);
                    self.data.push((digit(0)? * 16 + digit(1)?) as u8);
                }
            }
            (Rule::Base16 | Rule::Base64, Kind::String) => {
                // MIME wraps base64 in lines.
                self.scratch.extend(node.text().split_ascii_whitespace());
                BASE64.decode_vec(&self.scratch, &mut self.data).ok()?;
                self.scratch.clear();
            }
            _ => return None,
        }
        self.data.extend_from_slice(self.scratch.as_bytes());
        self.width.is_none_or(|width| self.data.len() - start == width).then_some(())
    }

    pub fn truncate(&mut self, rows: usize) {
        self.offsets.truncate(rows);
        self.data.truncate(self.offsets.end());
    }

    pub fn finish(
        &mut self,
        rows: usize,
        data_type: &DataType,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef, ArrowError> {
        array(self.offsets.finish(rows), take_batch(&mut self.data), data_type, nulls)
    }
}

fn array(
    offsets: OffsetBuffer<i32>,
    data: Vec<u8>,
    data_type: &DataType,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef, ArrowError> {
    let slices = || offsets.windows(2).map(|ends| &data[ends[0] as usize..ends[1] as usize]);
    Ok(match data_type {
        DataType::Utf8 => Arc::new(StringArray::try_new(offsets, data.into(), nulls)?),
        DataType::LargeUtf8 => Arc::new(LargeStringArray::try_new(widened(&offsets), data.into(), nulls)?),
        DataType::LargeBinary => Arc::new(LargeBinaryArray::try_new(widened(&offsets), data.into(), nulls)?),
        DataType::FixedSizeBinary(width) => {
            let padded =
                slices().flat_map(|value| value.iter().copied().chain(std::iter::repeat(0)).take(*width as usize));
            Arc::new(FixedSizeBinaryArray::try_new(*width, padded.collect::<Vec<u8>>().into(), nulls)?)
        }
        DataType::Dictionary(_, value_type) => {
            let mut distinct = indexmap::IndexSet::<_, foldhash::fast::RandomState>::default();
            let keys: Vec<i32> = slices().map(|value| distinct.insert_full(value).0 as i32).collect();
            let ends = OffsetBuffer::from_lengths(distinct.iter().map(|value| value.len()));
            let values = array(ends, distinct.into_iter().flatten().copied().collect(), value_type, None)?;
            Arc::new(DictionaryArray::<Int32Type>::try_new(arrow_array::Int32Array::new(keys.into(), nulls), values)?)
        }
        _ => Arc::new(BinaryArray::try_new(offsets, data.into(), nulls)?),
    })
}
