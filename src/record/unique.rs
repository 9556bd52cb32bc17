//! Unique keys. A first pass hashes every record's key; the load then rejects the hashes that came twice.

use arrow_schema::Fields;
use foldhash::{HashMap, HashSet};

use crate::columns::ChosenType;
use crate::input::Span;
use crate::json::pointer::{self, Place};
use crate::json::{Kind, Node, fingerprint, repr};
use crate::reject::{Code, MAX_ERROR_BYTES, Reason};

pub type KeySet = HashSet<u128>;

/// The keys for which an entity's records are rejected.
#[derive(Default)]
pub struct Duplicates {
    pub keys: KeySet,
    /// A source that is loaded again keeps the keys that it held, whoever else has them. This gives the source and
    /// the line that does.
    pub holders: HashMap<u128, (u32, u64)>,
}

impl Duplicates {
    #[inline]
    pub fn rejects(&self, hash: u128, span: &Span) -> bool {
        self.keys.contains(&hash) && self.holders.get(&hash) != Some(&(span.file, span.line))
    }
}

pub struct UniqueKey {
    /// Each field as it was given, and the way to it.
    fields: Vec<(String, Vec<String>)>,
    /// For each field, the type that the user chose for its column. Values that it stores alike are one key.
    types: Vec<Option<ChosenType>>,
}

impl UniqueKey {
    /// A field is a top-level name, or a JSON pointer.
    pub fn new(fields: &[String], columns: &Fields) -> Option<Self> {
        if fields.is_empty() {
            return None;
        }
        let fields: Vec<_> = fields.iter().map(|field| (field.clone(), pointer::steps_of(field))).collect();
        let types = fields.iter().map(|(_, path)| ChosenType::at(columns, path)).collect();
        Some(Self { fields, types })
    }

    pub fn paths(&self) -> impl Iterator<Item = &(String, Vec<String>)> {
        self.fields.iter()
    }

    /// None if the record lacks one of the fields, and so has no key.
    #[inline]
    pub fn hash(&self, record: Node) -> Option<u128> {
        if record.kind() != Kind::Object {
            return None;
        }
        let mut hash = None;
        for ((_, path), chosen) in self.fields.iter().zip(&self.types) {
            let value = pointer::resolve(record, path)?;
            hash = Some(match chosen {
                Some(chosen) => chosen.with_stored(value, |stored| fingerprint(stored, hash)),
                None => fingerprint(value, hash),
            });
        }
        hash
    }

    pub fn reason(&self, record: Node) -> Reason {
        let values = || self.fields.iter().filter_map(|(name, path)| Some((name, pointer::resolve(record, path)?)));
        let shown: Vec<_> =
            values().map(|(name, value)| format!("{name}={}", repr::of(value, MAX_ERROR_BYTES))).collect();
        let first = values().next().map_or(record, |(_, value)| value);
        let message = format!("Another record has the same key: {}", shown.join(", "));
        Reason::of_value(Code::DuplicateId, Place::of(record, first), first, message)
    }
}

/// The hashes that occur more than once in `rests`, each of which is sorted.
pub fn shared_keys(mut rests: Vec<&[u128]>, mut poll: impl FnMut() -> crate::Result<()>) -> crate::Result<KeySet> {
    // One slice of the hash range at a time, so that the keys are never all copied.
    const SLICE_BITS: u32 = 10;
    // With smaller slices the whole search takes a fraction of a second.
    const POLL_ABOVE: usize = 5000;
    let (mut slice, mut shared) = (Vec::new(), Vec::new());
    // Each slice looks at every run, so many short runs get fewer slices.
    let per_run = rests.iter().map(|rest| rest.len()).sum::<usize>() / rests.len().max(1);
    let bits = per_run.max(2).ilog2().min(SLICE_BITS);
    for prefix in 0..1 << bits {
        if slice.len() > POLL_ABOVE {
            poll()?;
        }
        slice.clear();
        for rest in &mut rests {
            let count = rest.iter().take_while(|hash| *hash >> (128 - bits) == prefix).count();
            slice.extend_from_slice(rest.split_off(..count).unwrap_or_default());
        }
        slice.sort_unstable();
        shared.extend(slice.chunk_by(u128::eq).filter(|group| group.len() > 1).map(|group| group[0]));
    }
    Ok(shared.into_iter().collect())
}
