//! What must hold for any bytes on the way from a line to a row. The seeded test and the fuzzer share it.

use std::sync::{Arc, LazyLock};

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, FieldRef, Fields, TimeUnit};
use bumpalo::Bump;
use cdm_jsonl::columns::{Extras, Provenance, Purpose, RETYPED_KEY, Sightings, UndeclaredFields, map_children};
use cdm_jsonl::direct::{DirectReader, Line};
use cdm_jsonl::input::{PADDING_BYTES, Span};
use cdm_jsonl::json::pointer::joined;
use cdm_jsonl::json::{FaultKind, Parser, Syntax, text};
use cdm_jsonl::output::{Batch, Rows, Table};
use cdm_jsonl::record::{Checker, Rules, Verdict, Workspace};
use cdm_jsonl::schema::{Conversions, LayoutOptions, Profile, Profiling, PruneNames, Schema, SchemaOptions};
use serde_json::{Value, json};

pub const SEEDS: [&str; 5] = [
    r#"{"id":1,"name":"a\u00e9\n\ud83d\ude00","day":"2024-02-29","size":1.5e3,"ok":true,"any":{"k":[null,NaN]}}"#,
    r#"{"id":2,"tags":["a","b"],"map":{"x":{"n":1},"y":{"n":"no"}},"pair":[1,"b"],"hex":"00ff","mixed":-0.25}"#,
    r#"{"ID":3,"parts":[{"n":1,"error":"x"},{"n":2,"cal":"p"},{"n":3,"cal":{"n":0.5}}],"extra":[1]}"#,
    r#"{"id":18446744073709551615,"name":"2020-01-01T10:00:00+01:00","size":12.34,"tags":[1,2],"any":"10:00:01.5"}"#,
    " [1, {\"id\": 4.0, \"mail\": \"a@b.org\"}] \n{\"id\": 4.0, \"mail\": \"a@b.org\", \"hex\": \"AAEC\"}",
];

pub fn schema(document: &Value) -> Arc<Schema> {
    Arc::new(Schema::new(&document.to_string(), SchemaOptions::default()).unwrap())
}

#[derive(Clone, Copy, Default)]
pub struct Leniency {
    pub loose_keys: bool,
    pub prune: bool,
    pub undeclared: UndeclaredFields,
    pub converts: bool,
    /// Whether columns are marked as if `column_types` had named them.
    pub retypes: bool,
    /// Whether only the first column is built.
    pub selects: bool,
}

const STRICT: Leniency = Leniency {
    loose_keys: false,
    prune: false,
    undeclared: UndeclaredFields::Drop,
    converts: false,
    retypes: false,
    selects: false,
};
const LENIENT: Leniency =
    Leniency { loose_keys: true, prune: true, undeclared: UndeclaredFields::Keep, converts: true, ..STRICT };

/// None if the schema has no layout.
pub fn setup(schema: Arc<Schema>, columns: Option<Fields>, leniency: Leniency) -> Option<(Rules, Arc<Table>)> {
    let Leniency { loose_keys, prune: prune_invalid, undeclared, converts, retypes, selects } = leniency;
    let null_values = if converts { vec![String::new(), "b".into(), "2023-02-29".into()] } else { Vec::new() };
    let prune = PruneNames(if prune_invalid { vec!["error".into(), "cal__string".into()] } else { Vec::new() });
    let declared = match columns {
        Some(columns) => arrow_schema::Schema::new(columns),
        None => schema
            .layout(&LayoutOptions { json_fallback: true, prune: prune.clone(), prune_invalid, retyped: Vec::new() })
            .ok()?,
    };
    let extras = Extras {
        undeclared,
        provenance: loose_keys,
        pruned: prune.0.clone(),
        null_values: null_values.clone(),
        ..Extras::default()
    };
    let fields = declared.fields().iter().map(|field| if retypes { retyped(field) } else { field.clone() });
    let declared = arrow_schema::Schema::new(fields.collect::<Fields>());
    let table = Table::new("t", &declared, &Fields::empty(), extras, None).unwrap();
    let table = if selects { table.selecting(&[joined("", declared.field(0).name())]).unwrap() } else { table };
    let conversions = Conversions { coerce: converts, null_values };
    let (tree, max_line_bytes) = (schema.shape_tree(loose_keys), usize::MAX);
    Some((
        Rules {
            schema,
            tree,
            conversions,
            respells_keys: loose_keys,
            prune,
            prune_invalid,
            unique_key: None,
            max_line_bytes,
        },
        table,
    ))
}

fn retyped(field: &FieldRef) -> FieldRef {
    if field.data_type().is_nested() {
        return map_children(field, retyped);
    }
    let name = if field.data_type().is_temporal() { "epoch_s" } else { "chosen" };
    let mut metadata = field.metadata().clone();
    metadata.insert(RETYPED_KEY.to_owned(), name.to_owned());
    Arc::new(field.as_ref().clone().with_metadata(metadata))
}

static SETUPS: LazyLock<[(Rules, Arc<Table>); 5]> = LazyLock::new(|| {
    let part = json!({"type": "object", "required": ["n"], "properties": {
        "n": {"type": "number", "minimum": 0, "multipleOf": 0.5},
        "cal": {"anyOf": [{"type": "string"}, {"type": "object", "properties": {"n": {"type": "number"}}}]},
    }});
    let mut document = json!({"required": ["id"], "properties": {
        "id": {"type": "integer", "exclusiveMinimum": 0},
        "name": {"type": ["string", "null"], "maxLength": 40, "pattern": "^[^z]"},
        "day": {"type": "string", "format": "date"},
        "mail": {"type": "string", "format": "email"},
        "size": {"type": "number", "not": {"const": 7}},
        "ok": {"type": "boolean"},
        "any": {},
        "hex": {"type": "string", "contentEncoding": "base16"},
        "mixed": {"oneOf": [{"type": "number"}, {"type": "integer"}, {"enum": ["a", true]}]},
        "tags": {"type": "array", "items": {"type": "string"}, "uniqueItems": true, "contains": {"const": "a"}},
        "pair": {"type": "array", "prefixItems": [{"type": "integer"}, {"type": "string"}], "items": false},
        "map": {"type": "object", "additionalProperties": part, "propertyNames": {"maxLength": 3}},
        "parts": {"type": "array", "items": part, "minItems": 1},
    }});
    let plain = schema(&document);
    document["dependentRequired"] = json!({"ok": ["day"]});
    let conditional = schema(&document);
    let narrow = Fields::from(vec![
        Field::new("id", DataType::UInt64, true),
        Field::new("name", DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into())), true),
        Field::new("size", DataType::Decimal128(6, 2), true),
        Field::new("mixed", DataType::Float16, true),
        Field::new("any", DataType::Time64(TimeUnit::Microsecond), true),
        Field::new("hex", DataType::FixedSizeBinary(3), true),
        Field::new_dictionary("mail", DataType::Int8, DataType::Utf8, true),
        Field::new_fixed_size_list("tags", Field::new("item", DataType::Int8, false), 2, true),
        Field::new_large_list("parts", Field::new("item", DataType::LargeUtf8, true), true),
    ]);
    let open = schema(&json!({"properties": {"id": {}}}));
    let setups = [
        (plain.clone(), None, STRICT),
        (plain, None, LENIENT),
        (conditional, None, STRICT),
        (open.clone(), Some(narrow.clone()), STRICT),
        (open, Some(narrow), Leniency { converts: true, retypes: true, ..STRICT }),
    ];
    setups.map(|(schema, columns, leniency)| setup(schema, columns, leniency).unwrap())
});

/// Returns how many rows were loaded, over all setups.
pub fn check(bytes: &[u8]) -> usize {
    let lines: Vec<_> = bytes.split(|byte| *byte == b'\n').collect();
    lines.iter().filter_map(|line| str::from_utf8(line).ok()).for_each(agrees_with_serde_json);
    let mut loaded = 0;
    for (rules, table) in &*SETUPS {
        let (all, _) = load_both_ways(rules, table, &lines);
        // A line that is taken back must leave no trace in the columns.
        assert_eq!(all, load(rules, table, &all.good, false).0);
        loaded += all.good.len();
    }
    loaded
}

#[derive(Debug, PartialEq)]
pub struct Loaded<'b> {
    batch: Option<RecordBatch>,
    pub good: Vec<&'b [u8]>,
    undeclared: Vec<(String, Sightings)>,
    /// Before validation, by place in the shape tree, and then by the columns.
    converted: (Vec<usize>, Vec<(String, u64)>),
}

/// Requires the same outcome with the direct reader as without. Also returns how many lines that took.
pub fn load_both_ways<'b>(rules: &Rules, table: &Arc<Table>, lines: &[&'b [u8]]) -> (Loaded<'b>, usize) {
    let (direct, taken) = load(rules, table, lines, true);
    assert_eq!(direct, load(rules, table, lines, false).0);
    (direct, taken)
}

fn load<'b>(rules: &Rules, table: &Arc<Table>, lines: &[&'b [u8]], is_direct: bool) -> (Loaded<'b>, usize) {
    // As in a chunk, the reader can see past the end of a line.
    let padded = |at: usize| {
        let mut bytes = lines[at..lines.len().min(at + 2)].concat();
        bytes.resize(lines[at].len() + PADDING_BYTES, 0xff);
        bytes
    };
    let followed: Vec<_> = (0..lines.len()).map(padded).collect();
    let arena = Bump::new();
    let (mut checker, mut space) = (Checker::new(rules, None), Workspace::new(&arena, Syntax::Python));
    let (mut rows, mut good) = (Rows::new(table.clone(), Purpose::Arrow), Vec::new());
    let mut direct = DirectReader::new(rules, rows.builder().unwrap(), table.extras.undeclared).filter(|_| is_direct);
    let (mut direct_line, mut taken) = (Line::new(&arena), 0);
    let mut converted: Vec<usize> = Vec::new();
    for (line, followed) in lines.iter().zip(&followed) {
        let text = followed.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        if let Some(direct) = direct.as_mut().filter(|_| str::from_utf8(line).is_ok())
            && direct.read(&mut direct_line, (followed, text), rows.builder().unwrap(), Provenance::default())
        {
            good.push(*line);
            converted.extend(&direct_line.converted);
            taken += 1;
            continue;
        }
        let outcome = match checker.judge(&mut space, line, &Span::new(0, line.len() as u64, usize::MAX >> 1, 0, 1)) {
            Verdict::Valid(record) => rows.add(record, Provenance::default()),
            Verdict::Rejected(reasons) => Err(reasons),
            Verdict::Blank | Verdict::Filtered => continue,
        };
        match outcome {
            Ok(()) => {
                good.push(*line);
                converted.extend(&space.converted);
            }
            Err(reasons) => assert!(!reasons.is_empty() && reasons.iter().all(|reason| !reason.message.is_empty())),
        }
        space.for_each_removal(|removal| assert!(serde_json::from_str::<Vec<Value>>(&removal.path).is_ok()));
    }
    let mut undeclared: Vec<_> = rows.builder().unwrap().take_undeclared().collect();
    undeclared.sort();
    let mut batch = None;
    if let Some(Batch::Columns(columns)) = rows.take().unwrap() {
        columns.iter().for_each(|column| column.to_data().validate_full().unwrap());
        batch = Some(RecordBatch::try_new(table.schema.clone(), table.arranged(columns)).unwrap());
    }
    assert_eq!(batch.as_ref().map_or(0, RecordBatch::num_rows), good.len());
    let converted = (converted, rows.builder().unwrap().take_converted().collect());
    (Loaded { batch, good, undeclared, converted }, taken)
}

fn agrees_with_serde_json(line: &str) {
    let arena = Bump::new();
    let mut parser = Parser::new(&arena).with_syntax(Syntax::Standard);
    match (parser.parse(line), serde_json::from_str::<Value>(line)) {
        (Ok(()), Ok(expected)) => {
            use jsonschema::json::Node;
            let root = parser.root();
            // serde_json rounds integers past 64 bits, and reads -0 as a float.
            if root.entries().iter().all(|entry| entry.kind != cdm_jsonl::json::Kind::BigInt) && !line.contains("-0") {
                assert_eq!(root.to_value().as_ref(), &expected);
                assert_eq!(serde_json::from_str::<Value>(&text::compact(root)).unwrap(), expected);
            }
        }
        (Ok(()), Err(error)) => {
            let message = error.to_string();
            assert!(message.contains("recursion limit") || message.contains("out of range"), "{message}");
        }
        (Err(fault), Ok(_)) => assert_eq!(fault.kind, FaultKind::RepeatedKey),
        (Err(_), Err(_)) => {}
    }
}

/// Every line that holds an object loads against the schema inferred from all of them.
pub fn check_inference(bytes: &[u8]) {
    let arena = Bump::new();
    let (mut parser, mut profile, mut objects) = (Parser::new(&arena), Profile::default(), Vec::new());
    for line in bytes.split(|byte| *byte == b'\n').filter(|line| line.starts_with(b"{\"")) {
        if str::from_utf8(line).is_ok_and(|text| !text.contains("\\u0000") && parser.parse(text).is_ok()) {
            profile.add_record(parser.root(), (0, 1), &Profiling::default());
            objects.push(line);
        }
    }
    if !objects.is_empty() {
        let (rules, table) =
            setup(schema(&profile.infer(&Profiling::default()).unwrap().schema), None, STRICT).unwrap();
        assert_eq!(load_both_ways(&rules, &table, &objects).0.good, objects);
    }
}
