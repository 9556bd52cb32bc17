//! JSON pointers to and from values on a tape.

use std::borrow::Cow;

use super::tape::{Kind, Node};

#[derive(Clone, Copy)]
pub enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

/// The way from `root` down to `target`; empty if `target` is not inside it.
pub fn steps<'a>(root: Node<'a>, target: Node<'_>) -> impl Iterator<Item = Step<'a>> {
    let mut node = root;
    std::iter::from_fn(move || {
        let (index, child) = node.children().enumerate().find(|(_, child)| child.offset_of(target).is_some())?;
        let parent = std::mem::replace(&mut node, child);
        Some(if parent.kind() == Kind::Object { Step::Key(child.key()) } else { Step::Index(index) })
    })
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
        let mut place = Self::default();
        for step in steps(root, target) {
            match step {
                Step::Key(key) => {
                    push_key(&mut place.pointer, key);
                    push_key(&mut place.path, key);
                }
                Step::Index(index) => {
                    push_key(&mut place.pointer, itoa::Buffer::new().format(index));
                    push_key(&mut place.path, "*");
                }
            }
        }
        place
    }
}

pub fn push_key(pointer: &mut String, key: &str) {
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

pub fn resolve<'a>(root: Node<'a>, tokens: impl IntoIterator<Item = impl AsRef<str>>) -> Option<Node<'a>> {
    tokens.into_iter().try_fold(root, |node, token| match node.kind() {
        Kind::Object => node.member(token.as_ref()),
        _ => node.children().nth(token.as_ref().parse().ok()?),
    })
}
