//! String and binary columns, and the offsets that they share with lists.

use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{
    ArrayRef, BinaryArray, DictionaryArray, FixedSizeBinaryArray, Int32Array, LargeBinaryArray, LargeStringArray,
    StringArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, Field};
use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::dictionary::Dictionary;
use super::presence::{Presence, SWOLLEN_BYTES, take_batch};
use super::{JSON_LABEL, label};
use crate::json::text::{self, Style};
use crate::json::{Kind, Mark, Node, Padded};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// How many batches a column that proved too varied waits before it interns again.
const PLAIN_BATCHES: u8 = 32;

/// Where each value's bytes or items end.
pub struct Offsets(Vec<i32>);

impl Offsets {
    pub(super) fn new() -> Self {
        Self(vec![0])
    }

    #[inline(always)]
    pub fn end(&self) -> usize {
        self.0.last().map_or(0, |end| *end as usize)
    }

    /// Fails past Arrow's limit of 2 GiB for one batch of one column.
    #[inline(always)]
    pub fn push(&mut self, end: usize) -> Option<()> {
        self.0.push(end.try_into().ok()?);
        Some(())
    }

    pub(super) fn truncate(&mut self, values: usize) {
        self.0.truncate(values + 1);
    }

    pub(super) fn finish(&mut self, presence: &Presence, rows: usize) -> OffsetBuffer<i32> {
        let offsets = presence.spread_offsets(&mut self.0, rows);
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
    /// Any scalar, a number as it was written.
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
    /// It holds the batch, in place of `offsets` and `data`, while `is_interning`.
    dictionary: Option<Box<Dictionary>>,
    is_interning: bool,
    plain_batches: u8,
    is_for_parquet: bool,
}

impl Bytes {
    /// With `json_is_text`, strings bound for a JSON column are JSON already.
    pub(super) fn new(field: &Field, json_is_text: bool, is_for_parquet: bool) -> Self {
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
        let mut bytes = Self {
            rule,
            width,
            offsets: Offsets::new(),
            data: Vec::new(),
            scratch: String::new(),
            dictionary: None,
            is_interning: false,
            plain_batches: 0,
            is_for_parquet: is_for_parquet && width.is_none(),
        };
        if is_for_parquet {
            bytes.intern();
        }
        bytes
    }

    /// Whether a string is stored as it is.
    #[inline(always)]
    pub fn takes_strings(&self) -> bool {
        matches!(self.rule, Rule::Strings | Rule::Scalars | Rule::Anything)
    }

    /// Has the column intern its values whenever they repeat enough.
    pub fn intern(&mut self) {
        if self.takes_strings() && self.dictionary.is_none() {
            self.dictionary = Some(Box::default());
            self.is_interning = self.offsets.0.len() == 1;
        }
    }

    /// Adds a string, if `accept` passes it. A value that has passed before may not be asked about again.
    #[inline(always)]
    pub fn push(&mut self, value: Padded, accept: Option<impl FnOnce() -> bool>) -> Option<()> {
        if self.is_interning {
            let dictionary = self.dictionary.as_mut()?;
            if let Some(id) = dictionary.push(value) {
                if let Some(accept) = accept
                    && !dictionary.flags[id]
                {
                    dictionary.flags[id] = accept().then_some(true)?;
                }
                return Some(());
            }
            self.plain_batches = PLAIN_BATCHES;
            self.stop_interning()?;
        }
        value.append_to(&mut self.data);
        self.offsets.push(self.data.len())?;
        accept.is_none_or(|accept| accept()).then_some(())
    }

    /// Writes the batch so far out in full.
    #[inline(never)]
    fn stop_interning(&mut self) -> Option<()> {
        let dictionary = self.dictionary.as_mut()?;
        let length = |key: &i32| dictionary.values.get(*key as usize).bytes().len();
        i32::try_from(dictionary.keys.iter().map(length).sum::<usize>()).ok()?;
        for key in &dictionary.keys {
            dictionary.values.get(*key as usize).append_to(&mut self.data);
            self.offsets.0.push(self.data.len() as i32);
        }
        dictionary.clear();
        self.is_interning = false;
        Some(())
    }

    #[inline(always)]
    pub(super) fn put(&mut self, node: Node) -> Option<()> {
        if self.takes_strings() && node.kind() == Kind::String && node.entry().mark == Mark::None {
            self.push(Padded::whole(node.text().as_bytes()), None::<fn() -> bool>)
        } else {
            self.convert(node)
        }
    }

    #[inline(never)]
    fn convert(&mut self, node: Node) -> Option<()> {
        let is_bytes = node.entry().mark == Mark::Bytes;
        if self.is_interning {
            self.plain_batches = PLAIN_BATCHES;
            self.stop_interning()?;
        }
        let start = self.data.len();
        self.scratch.clear();
        match (self.rule, node.kind()) {
            (Rule::Json, _) => text::push(&mut self.scratch, node, Style::Compact),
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
        self.width.is_none_or(|width| self.data.len() - start == width).then(|| self.offsets.push(self.data.len()))?
    }

    pub(super) fn truncate(&mut self, values: usize) {
        self.offsets.truncate(values);
        self.data.truncate(self.offsets.end());
        if let Some(dictionary) = &mut self.dictionary {
            dictionary.keys.truncate(values);
            if values == 0 {
                dictionary.clear();
            }
        }
    }

    pub(super) fn finish(
        &mut self,
        presence: &Presence,
        rows: usize,
        data_type: &DataType,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef, ArrowError> {
        // Parquet stores text as bytes, so there is no need to check that they are UTF-8.
        let data_type = if self.is_for_parquet { &DataType::Binary } else { data_type };
        if let Some(dictionary) = self.dictionary.as_mut().filter(|dictionary| !dictionary.keys.is_empty()) {
            if self.is_for_parquet {
                let keys = Int32Array::new(presence.spread(&mut dictionary.keys, rows).into(), nulls);
                let (offsets, data) = dictionary.values.buffers();
                let values = array(OffsetBuffer::new(offsets.to_vec().into()), data.to_vec(), data_type, None)?;
                dictionary.clear();
                return Ok(Arc::new(DictionaryArray::try_new(keys, values)?));
            }
            self.stop_interning().ok_or(ArrowError::OffsetOverflowError(rows))?;
        }
        self.plain_batches = self.plain_batches.saturating_sub(1);
        self.is_interning = self.dictionary.is_some() && self.plain_batches == 0;
        let data = match self.data.len() {
            // The writer lets go of it at once, so spare room costs nothing, and a copy is saved.
            length @ ..SWOLLEN_BYTES if self.is_for_parquet => {
                std::mem::replace(&mut self.data, Vec::with_capacity(length + length / 8))
            }
            _ => take_batch(&mut self.data),
        };
        array(self.offsets.finish(presence, rows), data, data_type, nulls)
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
            Arc::new(DictionaryArray::<Int32Type>::try_new(Int32Array::new(keys.into(), nulls), values)?)
        }
        _ => Arc::new(BinaryArray::try_new(offsets, data.into(), nulls)?),
    })
}
