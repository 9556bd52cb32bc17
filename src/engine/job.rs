//! What to do with records: the options as given, checked and resolved into entities and tables.

use std::sync::Arc;

use arrow_schema::{Fields, SchemaRef};

use super::hooks::{RecordCheck, Transform};
use super::options::{InputOptions, Options};
use super::tables::{Tables, keeping_json_text};
use crate::columns::Extras;
use crate::error::{Error, Result};
use crate::input::{Framing, Source};
use crate::json::pointer::Step;
use crate::json::repr;
use crate::json::text::Style;
use crate::output::{Rename, Table};
use crate::record::{Rules, UniqueKey};
use crate::schema::{PruneNames, Schema};

/// A chunk becomes a row group, and small row groups make a file slow to scan.
pub(super) const FILE_CHUNK_BYTES: usize = 16 << 20;
pub(super) const MEMORY_CHUNK_BYTES: usize = 2 << 20;
/// For an input that makes one row group, or for a sample.
pub(super) const SMALL_CHUNK_BYTES: usize = 512 << 10;

#[derive(Clone)]
pub struct EntitySpec {
    pub name: String,
    pub schema: Arc<Schema>,
    pub unique_key: Vec<String>,
    pub transform: Option<Transform>,
    /// Those of a batch transform's input.
    pub columns: Option<SchemaRef>,
    pub check: Option<Arc<dyn RecordCheck>>,
}

pub(super) struct Entity {
    pub name: String,
    pub rules: Rules,
    pub transform: Option<Transform>,
    pub check: Option<Arc<dyn RecordCheck>>,
    /// What its valid records are built into: its table, or a batch transform's input.
    pub table: Arc<Table>,
    /// Where its valid lines go as they came, if its rows only give the verdict.
    pub copy: Option<Arc<Table>>,
    /// Of the places in `rules.tree`, if strings are converted.
    pub pointers: Vec<String>,
    /// Whether a double in a batch could end in a decimal column, so that it matters which were rounded.
    pub tracks_rounding: bool,
}

pub struct Job {
    pub(super) entities: Vec<Entity>,
    pub(super) tables: Tables,
    pub(super) input: InputOptions,
    pub(super) is_guess: bool,
}

impl Job {
    /// `kept` are the columns that a table source passes through.
    pub fn new(
        entities: Vec<EntitySpec>,
        declared: &[(String, SchemaRef)],
        options: &Options,
        kept: &Fields,
        rename: Option<Rename>,
    ) -> Result<Self> {
        options.input.resolve(1)?;
        let tables = Tables::new(declared, kept, options, rename)?;
        let entities: Vec<_> =
            entities.into_iter().map(|spec| Entity::new(spec, &tables, options)).collect::<Result<_>>()?;
        let mut input = options.input.clone();
        // Such a file starts with an array, and is lines all the same.
        if input.framing == Framing::Auto && entities.iter().any(|entity| entity.rules.tree.declares_array()) {
            input.framing = Framing::Lines;
        }
        Ok(Self { entities, tables, input, is_guess: options.is_guess })
    }

    pub(super) fn check_sources(&self, sources: &[Source]) -> Result<()> {
        match sources.iter().find(|source| source.entity >= self.entities.len()) {
            Some(source) => Err(Error::Usage(format!("The source {:?} names no entity of this job", source.name))),
            None => Ok(()),
        }
    }

    /// The tables that rows are written to.
    pub(super) fn outputs(&self) -> impl Iterator<Item = &Arc<Table>> {
        let copies = || self.entities.iter().filter_map(|entity| entity.copy.as_ref());
        copies().chain(self.tables().filter(move |table| copies().all(|copy| copy.name != table.name)))
    }

    /// The declared tables, then the side tables.
    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.tables.by_name.values()
    }

    pub fn entity_names(&self) -> impl Iterator<Item = &str> {
        self.entities.iter().map(|entity| entity.name.as_str())
    }
}

impl Entity {
    pub fn is_transformed(&self) -> bool {
        self.transform.is_some()
    }

    fn new(spec: EntitySpec, tables: &Tables, options: &Options) -> Result<Self> {
        let prune = PruneNames(options.prune.clone());
        let table = match (&spec.transform, &spec.columns) {
            (Some(Transform::Batches(_)), _) if options.provenance => {
                return Err(Error::Usage("provenance cannot follow rows through a batch transform".into()));
            }
            (Some(Transform::Batches(_)), Some(columns)) => {
                let columns = keeping_json_text(columns, tables.stored.get(&spec.name));
                Table::new(&spec.name, &columns, &Fields::empty(), tables.extras.clone(), None)?
            }
            _ => tables.get_or_make(&spec.name, None),
        };
        let unique_key = UniqueKey::new(&spec.unique_key, &table.declared);
        let tree = spec.schema.shape_tree(options.loose_keys);
        // No record would have a misspelt key, so nothing would ever be found twice.
        for (given, path) in unique_key.iter().flat_map(UniqueKey::paths) {
            let mut along = &tree;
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
        let copy =
            options.copies_lines.map(|codec| Table::of_lines(&spec.name, Extras::default(), Style::Compact, codec));
        let pointers = if options.conversions.are_any() { tree.pointers() } else { Vec::new() };
        let rules = Rules {
            conversions: options.conversions.clone(),
            respells_keys: options.loose_keys || spec.schema.has_aliases(),
            schema: spec.schema,
            tree,
            prune,
            prune_invalid: options.prune_invalid,
            unique_key,
            max_line_bytes: options.input.max_line_bytes,
        };
        let has_decimals =
            |table: &Arc<Table>| table.schema.flattened_fields().iter().any(|field| field.data_type().is_decimal());
        let tracks_rounding =
            matches!(spec.transform, Some(Transform::Batches(_))) && tables.by_name.values().any(has_decimals);
        Ok(Self {
            tracks_rounding,
            name: spec.name,
            rules,
            transform: spec.transform,
            check: spec.check,
            table,
            copy,
            pointers,
        })
    }
}
