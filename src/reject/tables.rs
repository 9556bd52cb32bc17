//! The `_rejected` and `_errors` tables.

use std::sync::{Arc, LazyLock};

use arrow_array::builder::{ArrayBuilder, BinaryBuilder, Int64Builder, StringBuilder};
use arrow_array::{ArrayRef, DictionaryArray, Int32Array, StringArray};
use arrow_schema::{DataType, Field, Schema, SchemaRef};

use super::reason::{Code, Reason};
use crate::error::Result;
use crate::json::text::{Style, push_string};

pub const REJECTED: &str = "_rejected";
pub const ERRORS: &str = "_errors";
pub const PRUNED: &str = "_pruned";
pub const SIDE_TABLES: [&str; 3] = [REJECTED, ERRORS, PRUNED];

/// The columns that every side table starts with.
pub fn origin_fields() -> [Field; 3] {
    [("table_name", DataType::Utf8), ("source_file", DataType::Utf8), ("line_no", DataType::Int64)]
        .map(|(name, data_type)| Field::new(name, data_type, true))
}

fn with_origin(columns: &[(&str, DataType)]) -> SchemaRef {
    let own = columns.iter().map(|(name, data_type)| Field::new(*name, data_type.clone(), true));
    Arc::new(Schema::new(origin_fields().into_iter().chain(own).collect::<Vec<_>>()))
}

pub fn rejected_schema() -> SchemaRef {
    static SCHEMA: LazyLock<SchemaRef> =
        LazyLock::new(|| with_origin(&[("raw_record", DataType::Utf8), ("error_detail", DataType::Utf8)]));
    SCHEMA.clone()
}

pub fn errors_schema() -> SchemaRef {
    static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
        let text = ["code", "pointer", "keyword", "message"].map(|name| (name, DataType::Utf8));
        with_origin(&[&text[..], &[("raw", DataType::Binary)]].concat())
    });
    SCHEMA.clone()
}

#[derive(Clone, Copy)]
pub struct RejectedRow<'a> {
    pub table_name: &'a str,
    pub source_file: &'a str,
    pub line_no: Option<u64>,
    pub raw_record: Option<&'a str>,
    /// The line's bytes, where `raw_record` cannot hold them.
    pub raw: Option<&'a [u8]>,
}

/// A string column whose value seldom changes from one row to the next.
#[derive(Default)]
struct Runs {
    values: Vec<String>,
    keys: Vec<i32>,
}

impl Runs {
    fn append_value(&mut self, value: &str) {
        if self.values.last().is_none_or(|last| last != value) {
            self.values.push(value.to_owned());
        }
        self.keys.push(self.values.len() as i32 - 1);
    }

    fn finish(self, as_dictionary: bool) -> Result<ArrayRef> {
        let (keys, values) = (Int32Array::from(self.keys), StringArray::from(self.values));
        Ok(match as_dictionary {
            true => Arc::new(DictionaryArray::try_new(keys, Arc::new(values))?),
            false => arrow_select::take::take(&values, &keys, None)?,
        })
    }
}

#[derive(Default)]
struct OriginColumns {
    table_name: Runs,
    source_file: Runs,
    line_no: Int64Builder,
}

impl OriginColumns {
    fn push(&mut self, row: &RejectedRow) {
        self.table_name.append_value(row.table_name);
        self.source_file.append_value(row.source_file);
        self.line_no.append_option(row.line_no.map(|line| line as i64));
    }

    fn finish_with(mut self, is_for_parquet: bool, rest: &mut [&mut dyn ArrayBuilder]) -> Result<Vec<ArrayRef>> {
        let mut columns = vec![
            self.table_name.finish(is_for_parquet)?,
            self.source_file.finish(is_for_parquet)?,
            Arc::new(self.line_no.finish()),
        ];
        columns.extend(rest.iter_mut().map(|builder| builder.finish()));
        Ok(columns)
    }
}

#[derive(Default)]
pub struct RejectedTables {
    rejected: OriginColumns,
    raw_record: StringBuilder,
    error_detail: StringBuilder,
    errors: OriginColumns,
    code: StringBuilder,
    pointer: StringBuilder,
    keyword: StringBuilder,
    message: StringBuilder,
    raw: BinaryBuilder,
    detail: String,
}

impl RejectedTables {
    /// Returns the number of rows that it gave `_errors`.
    pub fn push(&mut self, row: RejectedRow, reasons: &[Reason]) -> u64 {
        let errors_before = self.code.len();
        self.rejected.push(&row);
        self.raw_record.append_option(row.raw_record);
        match reasons {
            // As Python's pipeline has it: a failure to read is one plain message.
            [only]
                if !matches!(
                    only.code,
                    Code::Schema | Code::DoesNotFit | Code::NoDeclaredFields | Code::DuplicateId
                ) =>
            {
                self.error_detail.append_value(&only.message);
            }
            _ => {
                self.detail.clear();
                for reason in reasons {
                    self.detail.push_str(if self.detail.is_empty() { "[" } else { ", " });
                    push_string(&mut self.detail, &reason.message, Style::Python);
                }
                self.detail.push(']');
                self.error_detail.append_value(&self.detail);
            }
        }
        for reason in reasons {
            self.push_error(&row, reason.code, reason.pointer.as_deref(), reason.keyword, &reason.message);
            if let Some(branch) = &reason.closest {
                self.push_error(&row, reason.code, Some(&branch.pointer), branch.keyword, &branch.message);
            }
        }
        (self.code.len() - errors_before) as u64
    }

    fn push_error(
        &mut self,
        row: &RejectedRow,
        code: Code,
        pointer: Option<&str>,
        keyword: Option<&str>,
        message: &str,
    ) {
        self.errors.push(row);
        self.code.append_value(code.name());
        self.pointer.append_option(pointer);
        self.keyword.append_option(keyword);
        self.message.append_value(message);
        self.raw.append_option(row.raw);
    }

    /// Roughly the bytes held.
    pub fn size(&self) -> usize {
        self.raw_record.values_slice().len() + self.error_detail.values_slice().len()
    }

    /// The columns of `_rejected` and of `_errors`. The Parquet writer is quicker with dictionaries.
    pub fn finish(mut self, is_for_parquet: bool) -> Result<[Vec<ArrayRef>; 2]> {
        Ok([
            self.rejected.finish_with(is_for_parquet, &mut [&mut self.raw_record, &mut self.error_detail])?,
            self.errors.finish_with(
                is_for_parquet,
                &mut [&mut self.code, &mut self.pointer, &mut self.keyword, &mut self.message, &mut self.raw],
            )?,
        ])
    }
}
