//! The columns that `columns` names. The others still take their values, so that no verdict changes.

use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, Fields};
use indexmap::IndexMap;

use super::column::entry_fields;
use super::storable::map_children;

/// The steps of a pointer that are left to take.
type Path<'p> = &'p [String];

/// The fields that these paths lead to, in their order, each within its parents. None if one leads nowhere.
pub fn select(fields: &Fields, paths: &[Path]) -> Option<Fields> {
    let mut by_name: IndexMap<&String, Vec<Path>> = IndexMap::new();
    for path in paths {
        let (name, rest) = path.split_first()?;
        by_name.entry(name).or_default().push(rest);
    }
    by_name.into_iter().map(|(name, paths)| select_within(fields.find(name)?.1, &paths)).collect()
}

fn select_within(field: &FieldRef, paths: &[Path]) -> Option<FieldRef> {
    if paths.iter().any(|path| path.is_empty()) {
        return Some(field.clone());
    }
    let each = match field.data_type() {
        DataType::Struct(fields) => {
            let selected = DataType::Struct(select(fields, paths)?);
            return Some(Arc::new(field.as_ref().clone().with_data_type(selected)));
        }
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => item,
        DataType::Map(entry, _) => entry_fields(entry).get(1)?,
        _ => return None,
    };
    let rests: Option<Vec<Path>> = paths.iter().map(|path| (path[0] == "*").then(|| &path[1..])).collect();
    let selected = select_within(each, &rests?)?;
    let swap = |child: &FieldRef| if Arc::ptr_eq(child, each) { selected.clone() } else { child.clone() };
    Some(match field.data_type() {
        DataType::Map(..) => map_children(field, |entry| map_children(entry, swap)),
        _ => map_children(field, swap),
    })
}
