//! In a union of objects, a field may have its column from one branch and its value from another.

use super::shape_tree::{Members, ShapeTree};
use crate::columns::parse_date;
use crate::json::{Entry, Kind, Mark, Node};

impl ShapeTree {
    /// A copy of a valid record in which such members are marked as undeclared, if it has any.
    pub fn mark_foreign_members<'a>(&self, record: Node<'a>) -> Option<Vec<Entry<'a>>> {
        let mut foreign = Vec::new();
        self.conforms(record, &mut foreign);
        let mut tape = (!foreign.is_empty()).then(|| record.entries().to_vec())?;
        for offset in foreign.into_iter().filter_map(|member| record.offset_of(member)) {
            tape[offset].mark = Mark::Undeclared;
        }
        Some(tape)
    }

    /// Whether the value has this shape, but for the members that are added to `foreign`.
    fn conforms<'a>(&self, value: Node<'a>, foreign: &mut Vec<Node<'a>>) -> bool {
        let is_whole = value.kind() == Kind::Float && value.as_float().fract() == 0.0;
        match (value.kind(), &self.object, &self.array) {
            _ if self.is_text || value.entry().mark == Mark::Emptied => true,
            (kind, ..) if !self.kinds.has(kind) => is_whole && self.kinds.has(Kind::Int),
            (Kind::String, ..) => !self.is_date || parse_date(value.text()).is_some(),
            (Kind::Object, Members::Fixed(record), _) => {
                let mut conforms = record.required.iter().all(|field| value.member(record.keys.name(*field)).is_some());
                for member in value.children() {
                    let field = record.keys.get(member.key()).map(|field| &record.fields[field]);
                    let Some(tree) = field.or(record.additional.as_ref()) else {
                        continue;
                    };
                    // A null needs no column, since such a field is never required.
                    let may_be_foreign = tree.is_tentative || field.is_none();
                    match tree.conforms(member, foreign) {
                        false if may_be_foreign && (field.is_none() || member.kind() != Kind::Null) => {
                            foreign.push(member)
                        }
                        false if !may_be_foreign => conforms = false,
                        _ => {}
                    }
                }
                conforms
            }
            (Kind::Array, _, Members::Fixed(tuple)) => {
                (tuple.required.len()..=tuple.fields.len()).contains(&value.count())
                    && value.children().zip(&tuple.fields).all(|(item, tree)| tree.conforms(item, foreign))
            }
            (Kind::Object, Members::Each(each), _) | (Kind::Array, _, Members::Each(each)) => {
                value.children().all(|child| each.conforms(child, foreign))
            }
            _ => true,
        }
    }
}
