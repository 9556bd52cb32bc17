//! What to do with records: the options as given, checked and resolved into entities and tables.

use std::num::NonZero;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields};
use indexmap::IndexMap;

use super::transform::Hook;
use crate::columns::{Extras, UndeclaredFields};
use crate::error::{Error, Result};
use crate::input::{Framing, ReadOptions, Source, encoding_for};
use crate::json::pointer::Step;
use crate::json::repr;
use crate::output::{Rename, Table};
use crate::record::{DEFAULT_MAX_LINE_BYTES, Rules, UniqueKey};
use crate::reject::{ERRORS, PRUNED, REJECTED, SIDE_TABLES, errors_schema, rejected_schema};
use crate::schema::{LayoutOptions, PruneNames, Schema};

/// A chunk becomes a row group, and small row groups make a file slow to scan.
pub(super) const FILE_CHUNK_BYTES: usize = 16 << 20;
pub(super) const MEMORY_CHUNK_BYTES: usize = 2 << 20;
/// Offsets in a chunk, and in an Arrow string column, have 32 bits.
const LARGEST_LINE_LIMIT: usize = 1 << 30;
const LARGEST_CHUNK: usize = 1 << 28;
const MOST_THREADS: usize = 1024;

#[derive(Clone)]
pub struct InputOptions {
    pub encoding: Option<String>,
    pub framing: Framing,
    pub max_line_bytes: usize,
    pub threads: Option<usize>,
    /// By default it suits the output.
    pub chunk_bytes: Option<usize>,
}

impl Default for InputOptions {
    fn default() -> Self {
        Self {
            encoding: None,
            framing: Framing::Lines,
            max_line_bytes: DEFAULT_MAX_LINE_BYTES,
            threads: None,
            chunk_bytes: None,
        }
    }
}

impl InputOptions {
    /// How to read, and with how many threads.
    pub(super) fn resolve(&self, default_chunk_bytes: usize) -> Result<(ReadOptions, usize)> {
        let within = |name: &str, value: usize, most: usize| match (1..=most).contains(&value) {
            true => Ok(value),
            false => Err(Error::Usage(format!("{name} must be between 1 and {most}, not {value}"))),
        };
        let options = ReadOptions {
            framing: self.framing,
            encoding: self.encoding.as_deref().map(encoding_for).transpose()?,
            max_line_bytes: within("max_line_bytes", self.max_line_bytes, LARGEST_LINE_LIMIT)?,
            chunk_bytes: within("chunk_bytes", self.chunk_bytes.unwrap_or(default_chunk_bytes), LARGEST_CHUNK)?,
            hash: false,
        };
        let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
        Ok((options, within("threads", self.threads.unwrap_or_else(cores), MOST_THREADS)?))
    }
}

#[derive(Clone, Default)]
pub struct Options {
    pub input: InputOptions,
    pub loose_keys: bool,
    pub undeclared_fields: UndeclaredFields,
    pub prune: Vec<String>,
    pub prune_invalid: bool,
    pub provenance: bool,
}

#[derive(Clone)]
pub struct EntitySpec {
    pub name: String,
    pub schema: Arc<Schema>,
    pub unique_key: Vec<String>,
    pub hook: Option<Hook>,
}

pub(super) struct Entity {
    pub name: String,
    pub rules: Rules,
    pub hook: Option<Hook>,
    /// What its valid records are built into: its table, or a batch transform's input.
    pub table: Arc<Table>,
}

pub struct Job {
    pub(super) entities: Vec<Entity>,
    pub(super) tables: IndexMap<String, Arc<Table>>,
    pub(super) input: InputOptions,
    pub(super) extras: Extras,
    pub(super) rename: Option<Rename>,
}

impl Job {
    /// `kept` are the columns that a table source passes through.
    pub fn new(
        entities: Vec<EntitySpec>,
        declared: &[(String, arrow_schema::SchemaRef)],
        options: &Options,
        kept: &Fields,
        rename: Option<Rename>,
    ) -> Result<Self> {
        options.input.resolve(1)?;
        let extras = Extras {
            undeclared: options.undeclared_fields,
            provenance: options.provenance,
            pruned: options.prune.clone(),
        };
        let mut tables = IndexMap::new();
        for (name, schema) in declared {
            check_table_name(name)?;
            tables.insert(name.clone(), Table::new(name, schema, kept, extras.clone(), rename.as_ref())?);
        }
        let entities =
            entities.into_iter().map(|spec| Entity::new(spec, &tables, options, &extras)).collect::<Result<_>>()?;
        tables.insert(REJECTED.into(), Table::plain(REJECTED, &rejected_schema())?);
        tables.insert(ERRORS.into(), Table::plain(ERRORS, &errors_schema())?);
        tables.insert(PRUNED.into(), pruned_table(kept)?);
        Ok(Self { entities, tables, input: options.input.clone(), extras, rename })
    }

    pub(super) fn check_sources(&self, sources: &[Source]) -> Result<()> {
        match sources.iter().find(|source| source.entity >= self.entities.len()) {
            Some(source) => Err(Error::Usage(format!("The source {:?} names no entity of this job", source.name))),
            None => Ok(()),
        }
    }

    /// The declared tables, then the side tables.
    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.tables.values()
    }

    pub fn entity_names(&self) -> impl Iterator<Item = &str> {
        self.entities.iter().map(|entity| entity.name.as_str())
    }
}

impl Entity {
    fn new(
        spec: EntitySpec,
        tables: &IndexMap<String, Arc<Table>>,
        options: &Options,
        extras: &Extras,
    ) -> Result<Self> {
        let prune = PruneNames(options.prune.clone());
        let unique_key = UniqueKey::new(&spec.unique_key);
        let guide = spec.schema.guide();
        // No record would have a misspelt key, so nothing would ever be found twice.
        for (given, path) in unique_key.iter().flat_map(UniqueKey::paths) {
            let mut along = &guide;
            for step in path {
                if along.lacks(step) {
                    return Err(Error::Usage(format!(
                        "The unique key {} is not a field of the schema",
                        repr::of_str(given)
                    )));
                }
                along = along.child(step.parse().map_or(Step::Key(step), Step::Index));
            }
        }
        let table = match &spec.hook {
            Some(Hook::Batches(_)) if options.provenance => {
                return Err(Error::Usage("provenance cannot follow rows through a batch transform".into()));
            }
            Some(Hook::Batches(_)) => {
                let layout =
                    LayoutOptions { json_fallback: true, prune: prune.clone(), prune_invalid: options.prune_invalid };
                Table::new(&spec.name, &spec.schema.layout(&layout)?, &Fields::empty(), extras.clone(), None)?
            }
            _ => tables.get(&spec.name).cloned().unwrap_or_else(|| Table::of_lines(&spec.name)),
        };
        let rules = Rules {
            schema: spec.schema,
            guide,
            loose_keys: options.loose_keys,
            prune,
            prune_invalid: options.prune_invalid,
            unique_key,
            max_line_bytes: options.input.max_line_bytes,
        };
        Ok(Self { name: spec.name, rules, hook: spec.hook, table })
    }
}

fn pruned_table(kept: &Fields) -> Result<Arc<Table>> {
    let origin = rejected_schema().fields()[..3].to_vec();
    let before: Fields = origin.into_iter().chain(kept.iter().cloned()).collect();
    let own = arrow_schema::Schema::new(["path", "value"].map(|name| Field::new(name, DataType::Utf8, true)).to_vec());
    // A kept column may well be called `path` or `value`.
    let is_taken =
        |name: &str| rejected_schema().fields()[..3].iter().chain(own.fields()).any(|field| field.name() == name);
    let distinct = before.iter().enumerate().map(|(index, field)| match index >= 3 && is_taken(field.name()) {
        true => Field::clone(field).with_name(format!("kept_{}", field.name())),
        false => Field::clone(field),
    });
    Table::new(PRUNED, &own, &distinct.collect(), Extras::default(), None)
}

/// A table's name becomes a folder's, so it must not be able to lead anywhere else.
pub fn check_table_name(name: &str) -> Result<()> {
    let problem = if SIDE_TABLES.iter().chain(&["_load_info"]).any(|reserved| name.eq_ignore_ascii_case(reserved)) {
        "it is reserved"
    } else if name.trim().is_empty() || name.len() > 200 {
        "it must have from 1 to 200 bytes"
    } else if name.starts_with('.')
        || name.contains("..")
        || name.contains(['/', '\\'])
        || name.contains(char::is_control)
    {
        "it must be a plain name, with no separator, leading '.', '..' or control character"
    } else {
        return Ok(());
    };
    Err(Error::Usage(format!("{} cannot be a table name: {problem}", repr::of_str(name))))
}
