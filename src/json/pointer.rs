//! JSON pointers to and from values on a tape.

use core::fmt::NumBuffer;
use std::borrow::Cow;
use std::cell::{Ref, RefCell};
use std::collections::HashMap;

use super::tape::{Kind, Node};

/// Containers with more children than this are indexed rather than walked.
const WALK_LIMIT: usize = 32;

#[derive(Clone, Copy)]
pub enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

/// Where a value is in its record.
#[derive(Clone, Debug, Default)]
pub struct Place {
    pub pointer: String,
    /// The pointer with `*` for each array index.
    pub path: String,
}

impl Place {
    pub fn of(root: Node, target: Node) -> Self {
        Locator::new(root).place(target)
    }

    /// `is_general` shows the step as `*` in the path.
    pub fn push(&mut self, step: Step, is_general: bool) {
        let mut digits = NumBuffer::new();
        let key = match step {
            Step::Key(key) => key,
            Step::Index(index) => index.format_into(&mut digits),
        };
        push_key(&mut self.pointer, key);
        push_key(&mut self.path, if is_general { "*" } else { key });
    }
}

struct Index<'a> {
    children: Vec<Node<'a>>,
    by_key: HashMap<&'a str, Node<'a>>,
}

/// Finds many values in one record without walking a long array or object again for each.
pub struct Locator<'a> {
    pub root: Node<'a>,
    indexes: RefCell<foldhash::HashMap<*const (), Index<'a>>>,
}

impl<'a> Locator<'a> {
    pub fn new(root: Node<'a>) -> Self {
        Self { root, indexes: RefCell::default() }
    }

    fn index(&self, node: Node<'a>) -> Option<Ref<'_, Index<'a>>> {
        if !node.is_container() || node.count() <= WALK_LIMIT {
            return None;
        }
        let address = node.entries().as_ptr().cast();
        self.indexes.borrow_mut().entry(address).or_insert_with(|| Index {
            children: node.children().collect(),
            by_key: node
                .children()
                .take_while(|_| node.kind() == Kind::Object)
                .map(|child| (child.key(), child))
                .collect(),
        });
        Some(Ref::map(self.indexes.borrow(), |indexes| &indexes[&address]))
    }

    /// The way down to `target`; empty if it is not inside the record.
    pub fn steps(&self, target: Node) -> impl Iterator<Item = Step<'a>> {
        let mut node = self.root;
        std::iter::from_fn(move || {
            node.offset_of(target).filter(|offset| *offset > 0)?;
            let is_before =
                |child: &Node| child.entries().as_ptr_range().end.addr() <= target.entries().as_ptr().addr();
            let (position, child) = match self.index(node) {
                Some(index) => Some(index.children.partition_point(is_before)).map(|at| (at, index.children[at])),
                None => node.children().enumerate().find(|(_, child)| !is_before(child)),
            }?;
            let parent = std::mem::replace(&mut node, child);
            Some(if parent.kind() == Kind::Object { Step::Key(child.key()) } else { Step::Index(position) })
        })
    }

    pub fn place(&self, target: Node) -> Place {
        let mut place = Place::default();
        self.steps(target).for_each(|step| place.push(step, matches!(step, Step::Index(_))));
        place
    }

    /// The value at `pointer`, or the whole record if there is none.
    pub fn find(&self, pointer: &str) -> Node<'a> {
        let found = tokens(pointer).try_fold(self.root, |node, token| match (self.index(node), node.kind()) {
            (Some(index), Kind::Object) => index.by_key.get(&*token).copied(),
            (Some(index), _) => index.children.get(token.parse::<usize>().ok()?).copied(),
            (None, _) => resolve(node, [token]),
        });
        found.unwrap_or(self.root)
    }
}

fn push_key(pointer: &mut String, key: &str) {
    pointer.push('/');
    if key.bytes().any(|byte| matches!(byte, b'~' | b'/')) {
        pointer.push_str(&key.replace('~', "~0").replace('/', "~1"));
    } else {
        pointer.push_str(key);
    }
}

pub fn joined(pointer: &str, key: &str) -> String {
    let mut joined = pointer.to_owned();
    push_key(&mut joined, key);
    joined
}

/// The unescaped parts of a pointer.
pub fn tokens(pointer: &str) -> impl Iterator<Item = Cow<'_, str>> {
    pointer.split('/').skip(1).map(referencing::unescape_segment)
}

/// The way to a field that is given as a top-level name, or as a pointer.
pub fn steps_of(field: &str) -> Vec<String> {
    if field.starts_with('/') { tokens(field).map(String::from).collect() } else { vec![field.to_owned()] }
}

pub fn resolve<'a>(root: Node<'a>, tokens: impl IntoIterator<Item = impl AsRef<str>>) -> Option<Node<'a>> {
    tokens.into_iter().try_fold(root, |node, token| match node.kind() {
        Kind::Object => node.member(token.as_ref()),
        _ => node.children().nth(token.as_ref().parse().ok()?),
    })
}
