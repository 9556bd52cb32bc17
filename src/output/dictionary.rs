//! Which columns are worth a Parquet dictionary.
//!
//! A dictionary makes a column of repeated values small and quick to write. For distinct values it
//! is hashing for nothing, and the writer finds that out only after a megabyte of each row group.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_schema::DataType;
use foldhash::HashSet;

const SAMPLE_VALUES: usize = 2000;
const SAMPLE_BYTES: usize = 64 << 10;
/// A smaller sample says too little.
const LEAST_VALUES: usize = 20;

/// For each leaf column in Parquet's order, whether its first values are nearly all distinct.
pub fn mark_distinct(array: &dyn Array, marks: &mut Vec<bool>) {
    match array.data_type() {
        DataType::Struct(_) => array.as_struct().columns().iter().for_each(|column| mark_distinct(column, marks)),
        DataType::List(_) => mark_distinct(array.as_list::<i32>().values(), marks),
        DataType::LargeList(_) => mark_distinct(array.as_list::<i64>().values(), marks),
        DataType::FixedSizeList(..) => mark_distinct(array.as_fixed_size_list().values(), marks),
        DataType::Map(..) => mark_distinct(array.as_map().entries(), marks),
        _ if array.len() - array.null_count() < LEAST_VALUES => marks.push(false),
        DataType::Utf8 => marks.push(are_distinct(array.as_string::<i32>().iter().flatten().map(str::as_bytes))),
        DataType::Binary => marks.push(are_distinct(array.as_binary::<i32>().iter().flatten())),
        DataType::Dictionary(..) => mark_distinct(array.as_any_dictionary().keys(), marks),
        data_type => marks.push(data_type.primitive_width().is_some_and(|width| {
            let data = array.to_data();
            let values = data.buffers()[0].chunks_exact(width).skip(data.offset()).take(data.len());
            are_distinct(values.enumerate().filter(|(row, _)| data.is_valid(*row)).map(|(_, value)| value))
        })),
    }
}

fn are_distinct<'a>(values: impl Iterator<Item = &'a [u8]>) -> bool {
    let mut seen = HashSet::default();
    let (mut bytes, mut repeats) = (0, 0);
    for value in values.take(SAMPLE_VALUES) {
        repeats += usize::from(!seen.insert(value));
        bytes += value.len();
        // Over 4% of repeats in a sample this small means many more in the row group.
        if repeats > SAMPLE_VALUES / 25 || (repeats > 10 && repeats * 5 > seen.len()) || bytes > SAMPLE_BYTES {
            break;
        }
    }
    repeats * 25 <= seen.len()
}
