//! Writes values as Python's `repr` does, for error messages.

use core::fmt::NumBuffer;
use std::fmt::Write;

use serde_json::Value;
use unicode_general_category::{GeneralCategory as Category, get_general_category};

use super::number::Decimal;
use super::tape::{Kind, Node};

/// The repr of a value. It is cut short, somewhere past `limit` bytes, if it is longer than that.
pub fn of(node: Node, limit: usize) -> String {
    let mut out = String::new();
    push(&mut out, node, limit);
    out
}

pub fn of_str(text: &str) -> String {
    let mut out = String::new();
    push_str(&mut out, text);
    out
}

/// Appends a value's repr, giving up once `out` is longer than `limit`.
pub fn push(out: &mut String, node: Node, limit: usize) {
    match node.kind() {
        Kind::Null => out.push_str("None"),
        Kind::Bool => out.push_str(if node.as_bool() { "True" } else { "False" }),
        Kind::Int => out.push_str(node.as_int().format_into(&mut NumBuffer::new())),
        Kind::BigInt => out.push_str(node.text()),
        Kind::Float => push_float(out, node.as_float()),
        Kind::String => push_str(out, &node.text()[..node.text().ceil_char_boundary(limit)]),
        Kind::Array | Kind::Object => {
            let is_object = node.kind() == Kind::Object;
            out.push(if is_object { '{' } else { '[' });
            for (index, child) in node.children().enumerate() {
                if out.len() > limit {
                    return;
                }
                if index > 0 {
                    out.push_str(", ");
                }
                if is_object {
                    push_str(out, child.key());
                    out.push_str(": ");
                }
                push(out, child, limit);
            }
            out.push(if is_object { '}' } else { ']' });
        }
    }
}

/// The repr of a part of a schema.
pub fn of_value(value: &Value) -> String {
    let (text, arena) = (value.to_string(), bumpalo::Bump::new());
    let mut parser = super::Parser::new(&arena);
    match parser.parse(&text) {
        Ok(()) => of(parser.root(), usize::MAX),
        Err(_) => text.clone(),
    }
}

pub fn push_str(out: &mut String, text: &str) {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'\'' && byte != b'\\') {
        return out.extend(["'", text, "'"]);
    }
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    out.push(quote);
    for character in text.chars() {
        let _ = match (character, u32::from(character)) {
            ('\t', _) => out.write_str("\\t"),
            ('\n', _) => out.write_str("\\n"),
            ('\r', _) => out.write_str("\\r"),
            _ if character == quote || character == '\\' => write!(out, "\\{character}"),
            _ if is_printable(character) => out.write_char(character),
            (_, code @ ..0x100) => write!(out, "\\x{code:02x}"),
            (_, code @ ..0x10000) => write!(out, "\\u{code:04x}"),
            (_, code) => write!(out, "\\U{code:08x}"),
        };
    }
    out.push(quote);
}

fn is_printable(character: char) -> bool {
    use Category::{Control, Format, LineSeparator, ParagraphSeparator, PrivateUse, SpaceSeparator, Unassigned};
    matches!(character, ' '..='~')
        || !matches!(
            get_general_category(character),
            Control | Format | PrivateUse | Unassigned | SpaceSeparator | LineSeparator | ParagraphSeparator
        )
}

pub fn push_float(out: &mut String, value: f64) {
    let mut buffer = zmij::Buffer::new();
    let shortest = buffer.format(value);
    let Some(Decimal { negative, digits, exponent }) = Decimal::parse(shortest) else {
        return out.push_str(&shortest.to_lowercase());
    };
    if negative {
        out.push('-');
    }
    let point = digits.len() as i64 + exponent;
    let _ = match point {
        _ if digits.is_empty() => write!(out, "0.0"),
        1..=16 if exponent >= 0 => write!(out, "{digits:0<width$}.0", width = point as usize),
        1..=16 => write!(out, "{}.{}", &digits[..point as usize], &digits[point as usize..]),
        -3..=0 => write!(out, "0.{digits:0>width$}", width = -exponent as usize),
        _ if digits.len() == 1 => write!(out, "{digits}e{:+03}", point - 1),
        _ => write!(out, "{}.{}e{:+03}", &digits[..1], &digits[1..], point - 1),
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_read_as_in_python() {
        let texts = "0.0 -0.0 100.0 0.0001 1e-05 1.5e+16 1e+16 1000000000000000.0 2.9802322387695312e-08 \
                     562949953421312.2 -12.25 1e+100 nan inf -inf";
        for expected in texts.split(' ') {
            let mut text = String::new();
            push_float(&mut text, expected.parse().unwrap());
            assert_eq!(text, expected);
        }
    }

    #[test]
    fn strings_read_as_in_python() {
        assert_eq!(of_str("it's"), r#""it's""#);
        assert_eq!(of_str("'\"\u{8}\u{a0}é\u{200b}"), r#"'\'"\x08\xa0é\u200b'"#);
    }
}
