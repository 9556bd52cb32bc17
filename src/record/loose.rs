//! Reads a key as the declared name that it stands for: as an alias, or by ignoring case, `_` and `-`.

use foldhash::HashMap;

use crate::json::{Entry, KeyIndex, Kind, fold_key};
use crate::schema::{FieldTrees, Members, ShapeTree};

/// One per thread, since it learns the order of keys.
pub enum LooseKeys<'p> {
    None,
    Record(Box<LooseRecord<'p>>),
    Tuple(Vec<LooseKeys<'p>>),
    Each(Box<LooseKeys<'p>>),
}

pub struct LooseRecord<'p> {
    tree: &'p FieldTrees,
    keys: KeyIndex,
    fields: Vec<LooseKeys<'p>>,
    spellings: Spellings,
    /// For each field, the number of the last object that had it.
    seen_in: Vec<u64>,
    objects: u64,
}

/// The other ways to write a record's declared names.
pub struct Spellings {
    aliases: HashMap<String, usize>,
    /// None where two declared names fold alike, so that neither is guessed.
    folded: HashMap<Vec<u8>, Option<usize>>,
    scratch: Vec<u8>,
}

impl Spellings {
    pub fn new(tree: &FieldTrees) -> Self {
        let mut folded = HashMap::default();
        for index in (0..tree.fields.len()).filter(|_| tree.is_loose) {
            let mut name = Vec::new();
            fold_key(tree.keys.name(index), &mut name);
            folded.entry(name).and_modify(|taken| *taken = None).or_insert(Some(index));
        }
        Self { aliases: tree.aliases.iter().cloned().collect(), folded, scratch: Vec::new() }
    }

    /// The field that an undeclared key stands for.
    pub fn find(&mut self, key: &str) -> Option<usize> {
        fold_key(key, &mut self.scratch);
        self.aliases.get(key).copied().or_else(|| *self.folded.get(&self.scratch)?)
    }
}

impl<'p> LooseKeys<'p> {
    pub fn new(tree: &'p ShapeTree) -> Self {
        match (&tree.object, &tree.array) {
            _ if tree.is_text => Self::None,
            (Members::Fixed(record), _) => Self::Record(Box::new(LooseRecord::new(record))),
            (Members::Each(each), _) | (_, Members::Each(each)) => Self::Each(Box::new(Self::new(each))),
            (_, Members::Fixed(tuple)) => Self::Tuple(tuple.fields.iter().map(Self::new).collect()),
            _ => Self::None,
        }
    }

    /// Respells the keys of the value at `at`. Fails with the place of a key that then repeats another.
    pub fn respell<'a>(&mut self, tape: &mut [Entry<'a>], at: usize) -> Result<(), usize>
    where
        'p: 'a,
    {
        let (mut child, end) = (at + 1, at + tape[at].size());
        match self {
            Self::Record(record) if tape[at].kind == Kind::Object => return record.respell(tape, child, end),
            Self::Each(each) if !matches!(**each, Self::None) => {
                while child < end {
                    each.respell(tape, child)?;
                    child += tape[child].size();
                }
            }
            Self::Tuple(items) => {
                for item in items {
                    if child < end {
                        item.respell(tape, child)?;
                        child += tape[child].size();
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl<'p> LooseRecord<'p> {
    fn new(tree: &'p FieldTrees) -> Self {
        let fields = tree.fields.iter().map(LooseKeys::new).collect();
        Self {
            tree,
            keys: tree.keys.clone(),
            fields,
            spellings: Spellings::new(tree),
            seen_in: vec![0; tree.fields.len()],
            objects: 0,
        }
    }

    fn respell<'a>(&mut self, tape: &mut [Entry<'a>], mut member: usize, end: usize) -> Result<(), usize>
    where
        'p: 'a,
    {
        self.objects += 1;
        let mut cursor = self.keys.start();
        while member < end {
            let entry = &mut tape[member];
            let size = entry.size();
            let field = self.keys.next(&mut cursor, entry.key).or_else(|| {
                let field = self.spellings.find(entry.key)?;
                entry.key = self.tree.keys.name(field);
                Some(field)
            });
            if let Some(field) = field {
                if std::mem::replace(&mut self.seen_in[field], self.objects) == self.objects {
                    return Err(member);
                }
                if size > 1 {
                    self.fields[field].respell(tape, member)?;
                }
            }
            member += size;
        }
        Ok(())
    }
}
