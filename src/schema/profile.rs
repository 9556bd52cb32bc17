//! What has been seen at every place in the records. Profiles merge, so each chunk can make its own.

use foldhash::fast::RandomState;
use indexmap::{Equivalent, IndexMap};

use super::conversions::Conversions;
use super::seen::{Origin, Seen};
use super::statistics::Statistics;
use crate::columns::MAX_NESTING;
use crate::error::{Error, Result};
use crate::json::{Kind, Node, fold_key, same_key};

/// An inner object with more distinct keys than this is a map, whatever the keys look like.
const MAX_RECORD_KEYS: usize = 2000;
/// Beyond this, a part of the schema is left free-form, so that the whole always has a layout.
pub const MAX_INFERRED_FIELDS: usize = super::layout::MAX_FIELDS / 2;
/// Keys made of data multiply when they are nested.
const MAX_PLACES: usize = 3 * MAX_INFERRED_FIELDS;
const MAX_TUPLE_ITEMS: usize = 16;

/// What a profile is for.
#[derive(Clone, Default)]
pub struct Profiling {
    /// The schema is to be used with these, so it need not allow the strings that they convert.
    pub conversions: Conversions,
    /// It is to be used with loose keys, so it need declare only one spelling of each.
    pub loose_keys: bool,
    /// For `describe`, which needs no schema.
    pub keeps_statistics: bool,
}

/// Where a value is from.
#[derive(Clone, Copy)]
struct Visit<'p> {
    origin: Origin,
    depth: usize,
    profiling: &'p Profiling,
}

/// Finds a property with no call to compare the keys.
#[derive(Hash)]
struct Key<'k>(&'k str);

impl Equivalent<Box<str>> for Key<'_> {
    #[inline(always)]
    fn equivalent(&self, other: &Box<str>) -> bool {
        same_key(self.0, other)
    }
}

/// The values seen at one place.
#[derive(Default)]
pub struct Profile {
    pub(super) seen: Seen,
    pub(super) items: Option<Box<Profile>>,
    /// The items by position, for as long as every array has the same few. None before the first array.
    pub(super) positions: Option<Vec<Seen>>,
    pub(super) properties: IndexMap<Box<str>, Profile, RandomState>,
    /// Takes the place of `properties` once the object is known to be a map.
    pub(super) values: Option<Box<Profile>>,
    pub(super) statistics: Option<Box<Statistics>>,
    /// Whether it stands for several keys, so that its count does not show that every object has it.
    pub(super) has_spellings: bool,
}

impl Profile {
    pub fn add_record(&mut self, record: Node, origin: Origin, profiling: &Profiling) {
        self.add(record, &Visit { origin, depth: 0, profiling });
    }

    /// A start for later records that will be merged after these. It has no counts, but keeps the statistics, whose
    /// first values cost the most and which lose nothing by being merged twice.
    pub fn continued(&self) -> Self {
        let boxed = |inner: &Option<Box<Self>>| inner.as_ref().map(|inner| Box::new(inner.continued()));
        Self {
            items: boxed(&self.items),
            values: boxed(&self.values),
            properties: self.properties.iter().map(|(key, property)| (key.clone(), property.continued())).collect(),
            statistics: self.statistics.clone(),
            ..Self::default()
        }
    }

    pub(super) fn refuse_too_many_keys(&self) -> Result<()> {
        if self.properties.len() <= MAX_INFERRED_FIELDS {
            return Ok(());
        }
        Err(Error::Usage(format!(
            "The records have more than {MAX_INFERRED_FIELDS} different top-level keys, which is too many for columns. \
             If the keys are data, move them into a field."
        )))
    }

    /// Counts strings as what they will be converted to.
    pub(super) fn convert(&mut self) {
        self.seen.convert();
        self.positions.iter_mut().flatten().for_each(Seen::convert);
        self.inner_mut().for_each(Self::convert);
    }

    /// Joins the keys that loose matching takes for one, under the most frequent of them.
    pub(super) fn join_spellings(&mut self) {
        let mut by_folded: IndexMap<Vec<u8>, Vec<(Box<str>, Self)>> = IndexMap::new();
        for (key, property) in std::mem::take(&mut self.properties) {
            let mut folded = Vec::new();
            fold_key(&key, &mut folded);
            by_folded.entry(folded).or_default().push((key, property));
        }
        for mut spellings in by_folded.into_values() {
            spellings.sort_by_key(|(_, property)| std::cmp::Reverse(property.seen.total()));
            let (key, mut property) = spellings.remove(0);
            property.has_spellings = !spellings.is_empty();
            spellings.into_iter().for_each(|(_, other)| property.merge(other, false));
            self.properties.insert(key, property);
        }
    }

    fn inner_mut(&mut self) -> impl Iterator<Item = &mut Self> {
        self.items.iter_mut().chain(&mut self.values).map(AsMut::as_mut).chain(self.properties.values_mut())
    }

    fn inner(&self) -> impl Iterator<Item = &Self> {
        self.items.iter().chain(&self.values).map(AsRef::as_ref).chain(self.properties.values())
    }

    pub fn bytes_in_memory(&self) -> usize {
        let keys: usize = self.properties.keys().map(|key| key.len()).sum();
        let statistics = self.statistics.as_deref().map_or(0, Statistics::bytes_in_memory);
        size_of::<Self>() + keys + statistics + self.inner().map(Self::bytes_in_memory).sum::<usize>()
    }

    fn places(&self) -> usize {
        1 + self.positions.as_ref().map_or(0, Vec::len) + self.inner().map(Self::places).sum::<usize>()
    }

    #[inline(always)]
    fn add(&mut self, node: Node, visit: &Visit) {
        if visit.profiling.keeps_statistics {
            self.seen.add_type(node, visit.origin);
        } else {
            self.seen.add(node, visit.origin, &visit.profiling.conversions);
        }
        let inside = || Visit { depth: visit.depth + 1, ..*visit };
        match node.kind() {
            Kind::Array if visit.depth <= MAX_NESTING => self.add_items(node, &inside()),
            Kind::Object if visit.depth <= MAX_NESTING => self.add_members(node, &inside()),
            Kind::Array | Kind::Object | Kind::Null => {}
            _ if visit.profiling.keeps_statistics => self.statistics.get_or_insert_default().add(node),
            _ => {}
        }
    }

    fn add_items(&mut self, array: Node, inside: &Visit) {
        let length = Some(array.count()).filter(|length| (2..=MAX_TUPLE_ITEMS).contains(length));
        let positions = self.positions.get_or_insert_with(|| vec![Seen::default(); length.unwrap_or(0)]);
        if positions.len() != array.count() {
            *positions = Vec::new();
        }
        for (position, item) in positions.iter_mut().zip(array.children()) {
            position.add(item, inside.origin, &inside.profiling.conversions);
        }
        for item in array.children() {
            self.items.get_or_insert_default().add(item, inside);
        }
    }

    fn add_members(&mut self, object: Node, inside: &Visit) {
        if let Some(values) = &mut self.values {
            return object.children().for_each(|member| values.add(member, inside));
        }
        let mut next = 0;
        for member in object.children() {
            // Keys usually come in the same order each time.
            if !self.properties.get_index(next).is_some_and(|(key, _)| same_key(key, member.key())) {
                next = match self.properties.get_index_of(&Key(member.key())) {
                    Some(index) => index,
                    // The root cannot become a map; it is refused later, so stop growing.
                    None if inside.depth == 1 && self.properties.len() > MAX_INFERRED_FIELDS => continue,
                    None if inside.depth > 1 && self.properties.len() >= MAX_RECORD_KEYS => {
                        self.become_map();
                        let values = self.values.get_or_insert_default();
                        let rest = object.children().skip_while(|earlier| earlier.offset_of(member).is_none());
                        return rest.for_each(|member| values.add(member, inside));
                    }
                    None => self.properties.insert_full(member.key().into(), Self::default()).0,
                };
            }
            self.properties[next].add(member, inside);
            next += 1;
        }
    }

    pub(super) fn become_map(&mut self) {
        let values = self.values.get_or_insert_default();
        std::mem::take(&mut self.properties).into_values().for_each(|property| values.merge(property, false));
    }

    /// For the root: makes maps of the objects with the most keys, until the profile is of a bounded size.
    pub fn shrink(&mut self) {
        let mut least_keys = MAX_RECORD_KEYS / 2;
        while least_keys > 1 && self.places() > MAX_PLACES {
            self.properties.values_mut().for_each(|property| property.make_maps(least_keys));
            least_keys /= 2;
        }
    }

    fn make_maps(&mut self, least_keys: usize) {
        if self.properties.len() >= least_keys {
            self.become_map();
        }
        self.inner_mut().for_each(|inner| inner.make_maps(least_keys));
    }

    /// Adds the profile of later records.
    pub fn merge_records(&mut self, later: Self) {
        if self.properties.len() <= MAX_INFERRED_FIELDS {
            self.merge(later, true);
            self.shrink();
        }
    }

    pub(super) fn merge(&mut self, other: Self, is_root: bool) {
        self.seen.merge(&other.seen);
        match (&mut self.statistics, other.statistics) {
            (Some(own), Some(more)) => own.merge(*more),
            (own @ None, more) => *own = more,
            (_, None) => {}
        }
        match (&mut self.positions, other.positions) {
            (Some(own), Some(more)) if own.len() == more.len() => {
                own.iter_mut().zip(&more).for_each(|(own, more)| own.merge(more));
            }
            (Some(own), Some(_)) => *own = Vec::new(),
            (own @ None, more) => *own = more,
            (_, None) => {}
        }
        for (own, more) in [(&mut self.items, other.items), (&mut self.values, other.values)] {
            if let Some(more) = more {
                own.get_or_insert_default().merge(*more, false);
            }
        }
        for (key, property) in other.properties {
            self.properties.entry(key).or_default().merge(property, false);
        }
        if self.values.is_some() || (!is_root && self.properties.len() > MAX_RECORD_KEYS) {
            self.become_map();
        }
    }
}
