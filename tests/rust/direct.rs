//! The direct reader and the tape agree, for random schemas and for records that nearly fit them.

use cdm_jsonl::columns::UndeclaredFields;
use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::line_to_row::{Leniency, load_both_ways, schema, setup};

const NAMES: [&str; 10] =
    ["id", "a", "user_id", "userId", "é", "a/b~\"", "error", "cal", "", "a_name_that_is_longer_than_thirty_two_bytes"];
const STRINGS: [&str; 9] = [
    r#""a""#,
    r#""b""#,
    r#""""#,
    r#""1""#,
    r#""\u0061""#,
    r#""2024-02-29""#,
    r#""2023-02-29""#,
    r#""line\nbreak \"é\" \ud83d\ude00 and more than a block of text after it""#,
    r#""\ud800""#,
];
const NUMBERS: [&str; 12] = [
    "1",
    "0",
    "7",
    "-3",
    "-0",
    "1.0",
    "2.5",
    "1e2",
    "12345678901",
    "9223372036854775808",
    "0.12345678901234567",
    "NaN",
];

fn pick<'v, T>(random: &mut Rng, values: &'v [T]) -> &'v T {
    &values[random.usize(..values.len())]
}

fn object_schema(random: &mut Rng, depth: usize) -> Value {
    let properties: Map<_, _> =
        (0..random.usize(1..6)).map(|_| (pick(random, &NAMES).to_string(), any_schema(random, depth))).collect();
    let required: Vec<_> = properties.keys().filter(|_| random.u8(..3) == 0).cloned().collect();
    let mut schema = json!({"type": "object", "properties": properties});
    if !required.is_empty() {
        schema["required"] = required.into();
    }
    match random.u8(..16) {
        0 | 1 => schema["additionalProperties"] = false.into(),
        2 => schema["additionalProperties"] = json!({"type": "integer"}),
        3 => schema["minProperties"] = 2.into(),
        4 => schema["required"] = json!(["other"]),
        5 => schema["patternProperties"] = json!({"^a": {"type": "string"}}),
        6 => schema["allOf"] = json!([{"properties": {"id": any_schema(random, 0)}}]),
        _ => {}
    }
    schema
}

fn any_schema(random: &mut Rng, depth: usize) -> Value {
    let scalars = [
        json!({"type": "string"}),
        json!({"type": ["string", "null"], "maxLength": 1}),
        json!({"type": "string", "format": "date"}),
        json!({"type": "string", "pattern": "^[ab]"}),
        json!({"enum": ["a", 1, null]}),
        json!({"type": "integer"}),
        json!({"type": "integer", "minimum": 0}),
        json!({"type": "number", "maximum": 5}),
        json!({"type": ["integer", "string"], "minLength": 2}),
        json!({"type": "boolean"}),
        json!({"type": "boolean", "enum": [true]}),
        json!({"type": "string", "not": {"enum": ["b"]}}),
        json!({"$ref": "#/definitions/shared", "minimum": 1}),
        json!({}),
    ];
    let inner = depth.saturating_sub(1);
    match random.u8(..if depth == 0 { 1 } else { 14 }) {
        0..6 => pick(random, &scalars).clone(),
        6 | 7 => object_schema(random, inner),
        8 => json!({"type": "array", "items": any_schema(random, inner), "maxItems": random.u8(2..5)}),
        9 => json!({"type": "array", "items": object_schema(random, inner), "uniqueItems": random.u8(..4) == 0}),
        10 => json!({*pick(random, &["anyOf", "oneOf"]): [any_schema(random, inner), {"type": "null"}]}),
        11 => json!({"oneOf": [object_schema(random, inner), any_schema(random, inner)]}),
        12 => json!({"type": "object", "additionalProperties": any_schema(random, inner)}),
        _ => json!({"allOf": [object_schema(random, inner), object_schema(random, inner)]}),
    }
}

/// JSON text that mostly has the schema's form.
fn value_for(random: &mut Rng, schema: &Value, space: &str) -> String {
    if let Some(branches) = ["anyOf", "oneOf", "allOf"].iter().find_map(|keyword| schema[keyword].as_array())
        && schema.get("type").is_none()
    {
        let branch = pick(random, branches);
        return value_for(random, branch, space);
    }
    let types = schema["type"].as_array().cloned().unwrap_or_else(|| vec![schema["type"].clone()]);
    let any = ["string", "integer", "boolean", "null", "array", "object"];
    let wanted = pick(random, &types).as_str().filter(|_| random.u8(..40) > 0).unwrap_or(*pick(random, &any));
    let common = if random.u8(..6) > 0 { 2 } else { usize::MAX };
    match wanted {
        "string" if schema["format"] == "date" && common == 2 => STRINGS[5].into(),
        "string" => pick(random, &STRINGS[..common.min(STRINGS.len())]).to_string(),
        "integer" | "number" | "boolean" if random.u8(..30) == 0 => {
            format!("\"{}\"", pick(random, &["1", "0", "2.5", "true", "", "01", "\\u0031"]))
        }
        "integer" | "number" => pick(random, &NUMBERS[..common.min(NUMBERS.len())]).to_string(),
        "boolean" => (random.u8(..4) > 0).to_string(),
        "array" => {
            let items: Vec<_> = (0..random.usize(..4)).map(|_| value_for(random, &schema["items"], space)).collect();
            format!("[{space}{}]", items.join(&format!(",{space}")))
        }
        "object" => {
            let is_required =
                |name: &str| schema["required"].as_array().is_some_and(|names| names.contains(&name.into()));
            let declared = schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
            let mut names: Vec<_> =
                declared.filter(|name| random.u8(..if is_required(name) { 40 } else { 3 }) > 0).collect();
            if random.u8(..5) == 0 {
                names.push(*pick(random, &["other", "other", "ID", "USER-ID", "id", "cal", "error"]));
            }
            if random.u8(..4) == 0 {
                random.shuffle(&mut names);
            }
            let member = |name: &str| {
                let key = Value::from(name).to_string();
                let key = if random.u8(..10) == 0 { key.replace('a', "\\u0061") } else { key };
                let inner = schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
                format!("{key}{}:{space}{}", &space[space.len().min(1)..], value_for(random, inner, space))
            };
            format!("{{{}{space}}}", names.into_iter().map(member).collect::<Vec<_>>().join(&format!(",{space}")))
        }
        _ => "null".into(),
    }
}

fn damage(random: &mut Rng, line: &mut Vec<u8>) {
    let at = random.usize(..line.len());
    match random.u8(..3) {
        0 => line.truncate(at),
        1 => drop(line.remove(at)),
        _ => line.insert(at, *pick(random, b"{}[],:\"\\ 0.e-tn\x01\xc3")),
    }
}

#[test]
fn the_direct_reader_and_the_tape_agree() {
    let drafts = ["http://json-schema.org/draft-04/schema#", "https://json-schema.org/draft/2020-12/schema"];
    let (mut loaded, mut direct) = (0, 0);
    for seed in 0..600 {
        let random = &mut Rng::with_seed(seed);
        let mut document = object_schema(random, 3);
        document["$schema"] = (*pick(random, &drafts)).into();
        document["definitions"] = json!({"shared": {"type": ["number", "string"], "maximum": 2}});
        let undeclared =
            [UndeclaredFields::Drop, UndeclaredFields::Drop, UndeclaredFields::Keep, UndeclaredFields::Reject];
        let leniency = Leniency {
            loose_keys: random.u8(..3) == 0,
            prune: random.u8(..5) == 0,
            undeclared: *pick(random, &undeclared),
            converts: random.u8(..3) == 0,
            retypes: random.u8(..4) == 0,
            selects: random.u8(..4) == 0,
        };
        // Now and then the columns are another schema's, as OUTPUT_SCHEMAS allows.
        let other = (seed % 8 == 0).then(|| {
            let mut other = object_schema(random, 2);
            other["definitions"] = document["definitions"].clone();
            setup(schema(&other), None, Leniency::default()).map(|(_, table)| table.declared.clone())
        });
        let Some((rules, table)) = setup(schema(&document), other.flatten(), leniency) else {
            continue;
        };
        let make_line = |_| {
            let space = *pick(random, &["", "", " ", " \t"]);
            let mut line = value_for(random, &document, space).into_bytes();
            if random.u8(..10) == 0 {
                damage(random, &mut line);
            }
            line
        };
        let lines: Vec<_> = (0..100).map(make_line).collect();
        let (outcome, taken) = load_both_ways(&rules, &table, &lines.iter().map(Vec::as_slice).collect::<Vec<_>>());
        loaded += outcome.good.len();
        direct += taken;
    }
    assert!(direct > 5000 && direct * 2 > loaded, "{direct} of {loaded} rows were read directly");
}

#[test]
fn ordinary_lines_never_need_the_tape() {
    let document = json!({"$defs": {"tag": {"enum": ["x", "y"]}}, "required": ["id"], "properties": {
        "id": {"type": "integer", "minimum": 1},
        "day": {"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]},
        "tags": {"type": "array", "minItems": 1, "items": {"$ref": "#/$defs/tag"}},
        "any": {},
    }});
    let lines: [&[u8]; 4] = [
        br#"{"id":1,"day":"2024-02-29","tags":["x","y"]}"#,
        br#" { "day" : null , "id" : 2.0 } "#,
        br#"{"\u0069d":3,"undeclared":{"a":[1]},"any":[{"b":1e400000000}],"tags":["\u0078"]}"#,
        br#"{"\u0069d":4,"undeclared":{"a":[1]},"any":[{"b":1e4}],"tags":["\u0078"]}"#,
    ];
    let (rules, table) = setup(schema(&document), None, Leniency::default()).unwrap();
    let (outcome, taken) = load_both_ways(&rules, &table, &lines);
    assert_eq!((outcome.good, taken), (vec![lines[0], lines[1], lines[3]], 3));
}
