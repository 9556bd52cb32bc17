//! What must hold for any bytes on the way from a line to a row. The seeded test and the fuzzer share it.

use std::sync::{Arc, LazyLock};

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Fields, TimeUnit};
use bumpalo::Bump;
use cdm_jsonl::columns::{Extras, Provenance, UndeclaredFields};
use cdm_jsonl::input::Span;
use cdm_jsonl::json::{FaultKind, Parser, text};
use cdm_jsonl::output::{Batch, Rows, Table};
use cdm_jsonl::record::{Checker, Rules, Verdict, Workspace};
use cdm_jsonl::schema::{LayoutOptions, Profile, PruneNames, Schema, SchemaOptions};
use serde_json::{Value, json};

pub const SEEDS: [&str; 5] = [
    r#"{"id":1,"name":"a\u00e9\n\ud83d\ude00","day":"2024-02-29","size":1.5e3,"ok":true,"any":{"k":[null,NaN]}}"#,
    r#"{"id":2,"tags":["a","b"],"map":{"x":{"n":1},"y":{"n":"no"}},"pair":[1,"b"],"hex":"00ff","mixed":-0.25}"#,
    r#"{"ID":3,"parts":[{"n":1,"error":"x"},{"n":2,"cal":"p"},{"n":3,"cal":{"n":0.5}}],"extra":[1]}"#,
    r#"{"id":18446744073709551615,"name":"2020-01-01T10:00:00+01:00","size":12.34,"tags":[1,2],"any":"10:00:01.5"}"#,
    " [1, {\"id\": 4.0, \"mail\": \"a@b.org\"}] \n{\"id\": 4.0, \"mail\": \"a@b.org\", \"hex\": \"AAEC\"}",
];

fn schema(document: &Value) -> Arc<Schema> {
    Arc::new(Schema::new(&document.to_string(), SchemaOptions::default()).unwrap())
}

fn setup(schema: Arc<Schema>, columns: Option<Fields>, lenient: bool) -> (Rules, Arc<Table>) {
    let prune = PruneNames(if lenient { vec!["error".into(), "cal__string".into()] } else { Vec::new() });
    let layout = |prune| schema.layout(&LayoutOptions { json_fallback: true, prune, prune_invalid: lenient }).unwrap();
    let declared = columns.map_or_else(|| layout(prune.clone()), arrow_schema::Schema::new);
    let undeclared = if lenient { UndeclaredFields::Keep } else { UndeclaredFields::Drop };
    let extras = Extras { undeclared, provenance: lenient, pruned: prune.0.clone() };
    let table = Table::new("t", &declared, &Fields::empty(), extras, None).unwrap();
    let tree = schema.shape_tree();
    let max_line_bytes = usize::MAX;
    (
        Rules { schema, tree, loose_keys: lenient, prune, prune_invalid: lenient, unique_key: None, max_line_bytes },
        table,
    )
}

static SETUPS: LazyLock<[(Rules, Arc<Table>); 3]> = LazyLock::new(|| {
    let part = json!({"type": "object", "required": ["n"], "properties": {
        "n": {"type": "number", "minimum": 0, "multipleOf": 0.5},
        "cal": {"anyOf": [{"type": "string"}, {"type": "object", "properties": {"n": {"type": "number"}}}]},
    }});
    let strict = schema(&json!({"required": ["id"], "dependentRequired": {"ok": ["day"]}, "properties": {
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
    }}));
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
    [setup(strict.clone(), None, false), setup(strict, None, true), setup(open, Some(narrow), false)]
});

/// Returns how many rows were loaded, over all setups.
pub fn check(bytes: &[u8]) -> usize {
    let lines: Vec<_> = bytes.split(|byte| *byte == b'\n').collect();
    lines.iter().filter_map(|line| str::from_utf8(line).ok()).for_each(agrees_with_serde_json);
    let mut loaded = 0;
    for (rules, table) in &*SETUPS {
        // A line that is taken back must leave no trace in the columns.
        let (with_bad_lines, good) = load(rules, table, &lines);
        assert_eq!(with_bad_lines, load(rules, table, &good).0);
        loaded += with_bad_lines.map_or(0, |batch| batch.num_rows());
    }
    loaded
}

pub fn load<'b>(rules: &Rules, table: &Arc<Table>, lines: &[&'b [u8]]) -> (Option<RecordBatch>, Vec<&'b [u8]>) {
    let arena = Bump::new();
    let (mut checker, mut space) = (Checker::new(rules, None), Workspace::new(&arena, false));
    let (mut rows, mut good) = (Rows::new(table.clone(), false), Vec::new());
    for line in lines {
        let outcome = match checker.judge(&mut space, line, &Span::new(0, line.len() as u64, usize::MAX >> 1, 0, 1)) {
            Verdict::Valid(record) => rows.add(record, Provenance::default()),
            Verdict::Rejected(reasons) => Err(reasons),
            Verdict::Blank | Verdict::Filtered => continue,
        };
        match outcome {
            Ok(()) => good.push(*line),
            Err(reasons) => assert!(!reasons.is_empty() && reasons.iter().all(|reason| !reason.message.is_empty())),
        }
        space.for_each_removal(|removal| assert!(serde_json::from_str::<Vec<Value>>(&removal.path).is_ok()));
    }
    let Some(Batch::Columns(columns)) = rows.take().unwrap() else {
        assert!(good.is_empty());
        return (None, good);
    };
    columns.iter().for_each(|column| column.to_data().validate_full().unwrap());
    let batch = RecordBatch::try_new(table.schema.clone(), columns).unwrap();
    assert_eq!(batch.num_rows(), good.len());
    (Some(batch), good)
}

fn agrees_with_serde_json(line: &str) {
    let arena = Bump::new();
    let mut parser = Parser::new(&arena).allow_constants(false);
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
            profile.add_record(parser.root());
            objects.push(line);
        }
    }
    if !objects.is_empty() {
        let (rules, table) = setup(schema(&profile.into_schema().unwrap()), None, false);
        assert_eq!(load(&rules, &table, &objects).1, objects);
    }
}
