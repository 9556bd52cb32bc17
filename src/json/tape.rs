//! The tape: one entry per value, in document order, each container followed by its contents.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Int,
    /// An integer past `i64`. It keeps its digits, and the nearest double.
    BigInt,
    Float,
    String,
    Array,
    Object,
}

/// A set of kinds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Kinds(u8);

impl Kinds {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(u8::MAX);

    #[inline(always)]
    pub fn has(self, kind: Kind) -> bool {
        self.0 & 1 << kind as u8 != 0
    }

    pub fn with(self, kinds: &[Kind]) -> Self {
        Self(kinds.iter().fold(self.0, |bits, kind| bits | 1 << *kind as u8))
    }

    pub fn without(self, kinds: &[Kind]) -> Self {
        Self(self.0 & !Self::NONE.with(kinds).0)
    }

    pub fn intersection(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// What JSON itself cannot say about a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    None,
    /// A container that pruning emptied: it validates as its type and is stored as null.
    Emptied,
    /// A record with an emptied container somewhere inside it.
    HoldsEmptied,
    /// Bytes from a transform, held as a base64 string.
    Bytes,
    /// A number from a transform whose text, not its double, is the value.
    Decimal,
    /// An array from a transform, which may stand for a map as pyarrow's `(key, value)` pairs do.
    Sequence,
    /// A member that only another branch of its union declares, so that it has no column.
    Undeclared,
    /// A double that a batch transform was given in place of a longer number.
    Rounded,
    /// It was a string in its line, and has been counted as converted.
    Converted,
}

#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    /// The member's name; empty for an array element or the root.
    pub key: &'a str,
    /// A string's content, or the source text of a float, a big integer or `-0`.
    pub text: &'a str,
    /// A boolean, integer or double, or a container's number of children.
    bits: u64,
    /// Entries that this value covers, itself included.
    size: u32,
    pub kind: Kind,
    pub mark: Mark,
}

/// An entry without its key and text.
#[derive(Clone, Copy)]
pub(super) struct Bare(u64, u32, Kind, Mark);

impl Bare {
    #[inline(always)]
    pub fn with_strings<'a>(self, key: &'a str, text: &'a str) -> Entry<'a> {
        let Self(bits, size, kind, mark) = self;
        Entry { key, text, bits, size, kind, mark }
    }
}

impl<'a> Entry<'a> {
    #[inline(always)]
    fn new(key: &'a str, kind: Kind, text: &'a str, bits: u64) -> Self {
        Self { key, text, bits, size: 1, kind, mark: Mark::None }
    }

    #[inline(always)]
    pub fn null(key: &'a str) -> Self {
        Self::new(key, Kind::Null, "", 0)
    }

    #[inline(always)]
    pub fn bool(key: &'a str, value: bool) -> Self {
        Self::new(key, Kind::Bool, "", u64::from(value))
    }

    #[inline(always)]
    pub fn int(key: &'a str, value: i64) -> Self {
        Self::new(key, Kind::Int, "", value as u64)
    }

    pub fn big_int(key: &'a str, digits: &'a str) -> Self {
        Self::new(key, Kind::BigInt, digits, digits.parse().unwrap_or(f64::NAN).to_bits())
    }

    /// `text` is empty for a float that never was text.
    #[inline(always)]
    pub fn float(key: &'a str, value: f64, text: &'a str) -> Self {
        Self::new(key, Kind::Float, text, value.to_bits())
    }

    #[inline(always)]
    pub fn string(key: &'a str, value: &'a str) -> Self {
        Self::new(key, Kind::String, value, 0)
    }

    /// An array or object without its contents, for what looks only at their number.
    pub fn hollow(kind: Kind, children: usize) -> Self {
        Self::new("", kind, "", children as u64)
    }

    #[inline(always)]
    pub(super) fn bare(&self) -> Bare {
        Bare(self.bits, self.size, self.kind, self.mark)
    }

    pub fn marked(self, mark: Mark) -> Self {
        Self { mark, ..self }
    }

    /// Pushes an array or object and returns its place, for [`Entry::close`].
    #[inline(always)]
    pub fn open(tape: &mut Vec<Self>, key: &'a str, kind: Kind) -> usize {
        tape.push(Self::new(key, kind, "", 0));
        tape.len() - 1
    }

    /// Ends the container at `at`, which holds everything pushed since.
    #[inline(always)]
    pub fn close(tape: &mut [Self], at: usize, children: usize) {
        let size = (tape.len() - at) as u32;
        let entry = &mut tape[at];
        entry.size = size;
        entry.bits = children as u64;
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.size as usize
    }
}

/// A value: the stretch of tape that it covers.
#[derive(Clone, Copy, Debug)]
pub struct Node<'a>(&'a [Entry<'a>]);

impl<'a> Node<'a> {
    /// The value that starts `tape`.
    #[inline(always)]
    pub fn new(tape: &'a [Entry<'a>]) -> Self {
        Self(&tape[..tape[0].size()])
    }

    #[inline(always)]
    pub fn entries(self) -> &'a [Entry<'a>] {
        self.0
    }

    #[inline(always)]
    pub fn entry(self) -> &'a Entry<'a> {
        &self.0[0]
    }

    #[inline(always)]
    pub fn kind(self) -> Kind {
        self.entry().kind
    }

    #[inline(always)]
    pub fn key(self) -> &'a str {
        self.entry().key
    }

    #[inline(always)]
    pub fn text(self) -> &'a str {
        self.entry().text
    }

    #[inline(always)]
    pub fn as_bool(self) -> bool {
        self.entry().bits != 0
    }

    #[inline(always)]
    pub fn as_int(self) -> i64 {
        self.entry().bits as i64
    }

    /// The nearest double to any kind of number.
    #[inline(always)]
    pub fn as_float(self) -> f64 {
        match self.kind() {
            Kind::Int => self.as_int() as f64,
            _ => f64::from_bits(self.entry().bits),
        }
    }

    #[inline(always)]
    pub fn is_number(self) -> bool {
        matches!(self.kind(), Kind::Int | Kind::BigInt | Kind::Float)
    }

    #[inline(always)]
    pub fn is_container(self) -> bool {
        matches!(self.kind(), Kind::Array | Kind::Object)
    }

    #[inline(always)]
    pub fn is_stored_as_null(self) -> bool {
        self.kind() == Kind::Null || self.entry().mark == Mark::Emptied
    }

    /// The number of children of an array or object.
    #[inline(always)]
    pub fn count(self) -> usize {
        self.entry().bits as usize
    }

    #[inline(always)]
    pub fn children(self) -> Children<'a> {
        Children(&self.0[1..])
    }

    /// This value and every one inside it, in document order.
    #[inline]
    pub fn descendants(self) -> impl Iterator<Item = Node<'a>> {
        (0..self.0.len()).map(move |offset| self.at_offset(offset))
    }

    #[inline]
    pub fn member(self, key: &str) -> Option<Node<'a>> {
        self.children().find(|child| same_key(child.key(), key))
    }

    /// How many entries into this value `inner` starts, if it is part of it.
    pub fn offset_of(self, inner: Node<'_>) -> Option<usize> {
        let bytes = inner.0.as_ptr().addr().checked_sub(self.0.as_ptr().addr())?;
        Some(bytes / size_of::<Entry>()).filter(|&offset| offset < self.0.len())
    }

    pub fn at_offset(self, offset: usize) -> Node<'a> {
        Node::new(&self.0[offset..])
    }
}

#[derive(Clone)]
pub struct Children<'a>(&'a [Entry<'a>]);

impl<'a> Iterator for Children<'a> {
    type Item = Node<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Node<'a>> {
        let (child, rest) = self.0.split_at_checked(self.0.first()?.size())?;
        self.0 = rest;
        Some(Node(child))
    }
}

/// String equality that compares keys of ordinary length inline, without a call to `memcmp`.
#[inline(always)]
pub fn same_key(a: &str, b: &str) -> bool {
    #[inline(always)]
    fn same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk::<N>() && a.last_chunk::<N>() == b.last_chunk::<N>()
    }
    let (a, b) = (a.as_bytes(), b.as_bytes());
    a.len() == b.len()
        && match a.len() {
            2..4 => same_ends::<2>(a, b),
            4..8 => same_ends::<4>(a, b),
            8..16 => same_ends::<8>(a, b),
            16..=32 => same_ends::<16>(a, b),
            _ => a == b,
        }
}
