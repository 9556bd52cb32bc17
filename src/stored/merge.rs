//! Chooses one row for each key, among the parts of a table and the rows that it displaced before.
//!
//! Only the keys that a run touches are held in memory. The other rows pass by, and are left where they are.

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::BooleanBufferBuilder;
use arrow_schema::DataType;
use foldhash::HashMap;

use super::keys::hash_keys;
use crate::columns::parse_instant;
use crate::error::{Error, Result};

/// A run of a part's rows.
pub struct PartRun {
    /// Its file's place in the order of arrival, and its first line. None for rows that are being taken out.
    pub origin: Option<(u64, u64)>,
    pub rows: u64,
}

/// A row's value in the column that orders versions. Numbers are in halves, which keeps a version small.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Order {
    Null,
    Text(Box<str>),
    Number(i64, u64),
}

struct Version {
    order: Order,
    run: u32,
    /// Within its part.
    row: u32,
}

struct Part {
    is_displaced: bool,
    /// The rows that change sides. It is only as long as it needs to be.
    moves: BooleanBufferBuilder,
    rows: u32,
}

#[derive(Default)]
pub struct Merge {
    best: HashMap<[u64; 2], Option<Version>>,
    parts: Vec<Part>,
    /// Each run's origin and part.
    runs: Vec<(Option<(u64, u64)>, usize)>,
    /// For the last part: its runs that have rows to come, the next one last, each with the row at which it ends.
    ahead: Vec<(u32, u64)>,
}

impl Merge {
    /// Has the rows with these keys compared. Call it before any part begins.
    pub fn contest(&mut self, keys: &[ArrayRef]) -> Result<()> {
        self.best.extend(hash_keys(keys)?.into_iter().flatten().map(|hash| (halves(hash), None)));
        Ok(())
    }

    /// Of two rows that are otherwise equal, the one that is added later wins.
    pub fn begin_part(&mut self, runs: &[PartRun], is_displaced: bool) {
        let mut end = 0;
        self.ahead.clear();
        for run in runs {
            end += run.rows;
            self.ahead.push((self.runs.len() as u32, end));
            self.runs.push((run.origin, self.parts.len()));
        }
        self.ahead.reverse();
        self.parts.push(Part { is_displaced, moves: BooleanBufferBuilder::new(0), rows: 0 });
    }

    /// The next rows of the part that began last.
    pub fn add(&mut self, keys: &[ArrayRef], order: Option<&ArrayRef>) -> Result<()> {
        let mismatch = || Error::Usage("a part has more rows than the log says".into());
        let hashes = hash_keys(keys)?;
        let part = self.parts.last_mut().ok_or_else(mismatch)?;
        let first = part.rows;
        part.rows = first.checked_add(hashes.len() as u32).ok_or_else(mismatch)?;
        for (index, hash) in hashes.into_iter().enumerate() {
            let best = hash.and_then(|hash| self.best.get_mut(&halves(hash)));
            if best.is_none() && hash.is_some() {
                continue;
            }
            let row = first + index as u32;
            while self.ahead.pop_if(|(_, end)| *end <= u64::from(row)).is_some() {}
            let (run, _) = *self.ahead.last().ok_or_else(mismatch)?;
            let origin = |version: &Version| self.runs[version.run as usize].0;
            let version = Version { order: order.map_or(Ok(Order::Null), |column| order_at(column, index))?, run, row };
            if origin(&version).is_none() {
                continue;
            }
            // A row with no key always stays, or comes back if it lost under other keys.
            let wins = best
                .as_deref()
                .and_then(Option::as_ref)
                .is_none_or(|best| (&version.order, origin(&version)) >= (&best.order, origin(best)));
            let mut settle = |version: &Version, has_won: bool| {
                let part = &mut self.parts[self.runs[version.run as usize].1];
                part.set_moves(version.row as usize, has_won == part.is_displaced);
            };
            settle(&version, wins);
            if wins && let Some(beaten) = best.and_then(|best| best.replace(version)) {
                settle(&beaten, false);
            }
        }
        Ok(())
    }

    /// For each part, the rows that are displaced or, if it holds displaced rows, that come back. None if no row moves.
    pub fn finish(&mut self) -> Vec<Option<BooleanArray>> {
        let mask = |mut part: Part| {
            if part.moves.is_empty() {
                return None;
            }
            part.moves.resize(part.rows as usize);
            Some(BooleanArray::from(part.moves.finish())).filter(|mask| mask.true_count() > 0)
        };
        std::mem::take(self).parts.into_iter().map(mask).collect()
    }
}

impl Part {
    fn set_moves(&mut self, row: usize, moves: bool) {
        if moves && row >= self.moves.len() {
            self.moves.resize(row + 1);
        }
        if row < self.moves.len() {
            self.moves.set_bit(row, moves);
        }
    }
}

fn halves(hash: u128) -> [u64; 2] {
    [(hash >> 64) as u64, hash as u64]
}

/// Timestamps in text compare as instants, whatever their offsets and digits. NaN counts as null.
fn order_at(column: &dyn Array, row: usize) -> Result<Order> {
    let number = |value: i128| Order::Number((value >> 64) as i64, value as u64);
    Ok(match column.data_type() {
        _ if column.is_null(row) => Order::Null,
        DataType::Int64 => number(column.as_primitive::<Int64Type>().value(row).into()),
        DataType::Boolean => number(column.as_boolean().value(row).into()),
        DataType::Decimal128(..) => number(column.as_primitive::<Decimal128Type>().value(row)),
        DataType::Float64 => match column.as_primitive::<Float64Type>().value(row) {
            value if value.is_nan() => Order::Null,
            // The bits of a double rise with its size.
            value => number(i128::from(value.abs().to_bits()) * if value < 0.0 { -1 } else { 1 }),
        },
        DataType::Utf8 => {
            let text = column.as_string::<i32>().value(row);
            parse_instant(text).map_or_else(|| Order::Text(text.into()), number)
        }
        other => return Err(Error::Usage(format!("rows cannot be ordered by a column of the type {other}"))),
    })
}
