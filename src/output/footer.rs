//! The footer that joins row groups into a Parquet file, in a form that older readers take too.

use std::io::Write;

use arrow_schema::{DataType, FieldRef, Schema};
use parquet::arrow::add_encoded_arrow_schema_to_metadata;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::parquet::{MAGIC, properties};
use super::table::Table;
use crate::columns::map_children;
use crate::error::{Error, Result};

/// Ends a file in which these row groups follow [`MAGIC`] and each other.
pub fn write_footer(table: &Table, groups: Vec<RowGroupMetaData>, out: &mut impl Write) -> Result<()> {
    let (mut start, mut placed) = (MAGIC.len() as i64, Vec::with_capacity(groups.len()));
    for group in groups {
        let size = group.compressed_size();
        let mut group = group.into_builder();
        let columns = group.take_columns().into_iter().map(|column| placed_column(column, start));
        let group = group.set_column_metadata(columns.collect::<Result<_>>()?);
        placed.push(group.set_file_offset(start).set_ordinal(placed.len() as i32).build()?);
        start += size;
    }
    let fields: Vec<_> = table.schema.fields().iter().map(|field| without_fixed_size(field, false)).collect();
    let mut properties = properties().build();
    add_encoded_arrow_schema_to_metadata(
        &Schema::new_with_metadata(fields, table.schema.metadata.clone()),
        &mut properties,
    );
    let file = FileMetaData::new(
        properties.writer_version().as_num(),
        placed.iter().map(RowGroupMetaData::num_rows).sum(),
        Some(properties.created_by().to_owned()),
        properties.key_value_metadata().cloned(),
        table.parquet_schema()?,
        None,
    );
    let mut footer = Vec::new();
    ParquetMetaDataWriter::new(&mut footer, &ParquetMetaData::new(file, placed)).finish()?;
    declare_type_defined_order(&mut footer, table.leaves)?;
    Ok(out.write_all(&footer)?)
}

fn placed_column(column: ColumnChunkMetaData, start: i64) -> Result<ColumnChunkMetaData> {
    let (data, dictionary) = (column.data_page_offset(), column.dictionary_page_offset());
    let with_nan = column.statistics().filter(|found| found.nan_count_opt().is_some_and(|count| count > 0)).cloned();
    let mut column = column.into_builder().set_data_page_offset(start + data);
    // By the bounds of the other values, a reader would skip a NaN. The format has it ignore bounds that are NaN.
    // DataFusion 50 would find no row in a column with no bounds at all.
    column = match with_nan {
        Some(Statistics::Double(found)) => column.set_statistics(Statistics::Double(up_to(f64::NAN, &found))),
        Some(Statistics::Float(found)) => column.set_statistics(Statistics::Float(up_to(f32::NAN, &found))),
        Some(_) => column.clear_statistics(),
        None => column,
    };
    Ok(column.set_dictionary_page_offset(dictionary.map(|offset| start + offset)).build()?)
}

fn up_to<T: Copy>(max: T, found: &ValueStatistics<T>) -> ValueStatistics<T> {
    ValueStatistics::new(found.min_opt().copied(), Some(max), None, found.null_count_opt(), false)
}

/// pyarrow 23 cannot read a null into a fixed-size list. In Parquet itself such a list is like any other.
fn without_fixed_size(field: &FieldRef, has_nullable_parent: bool) -> FieldRef {
    let may_be_null = has_nullable_parent || field.is_nullable();
    let field = map_children(field, |child| without_fixed_size(child, may_be_null));
    match field.data_type() {
        DataType::FixedSizeList(item, _) if may_be_null => {
            field.as_ref().clone().with_data_type(DataType::List(item.clone())).into()
        }
        _ => field,
    }
}

/// The crate gives floats `IEEE_754_TOTAL_ORDER`, with no way to choose, and Polars up to 1.42 and DataFusion up to 50
/// then refuse the file. The column orders end the metadata: in Thrift, a tag and two stops each, and then one stop.
fn declare_type_defined_order(footer: &mut [u8], columns: usize) -> Result<()> {
    const TYPE_DEFINED: u8 = 0x1c;
    const IEEE_754_TOTAL: u8 = 0x2c;
    let end = footer.len() - FOOTER_SIZE - 1;
    for order in footer[..end].as_rchunks_mut().1.iter_mut().rev().take(columns) {
        let [tag @ (TYPE_DEFINED | IEEE_754_TOTAL), 0, 0] = order else {
            return Err(Error::Internal("the Parquet footer does not end with its column orders".into()));
        };
        *tag = TYPE_DEFINED;
    }
    Ok(())
}
