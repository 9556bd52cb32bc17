//! Writes values as JSON text.

use core::fmt::NumBuffer;
use std::borrow::Cow;
use std::fmt::Write;

use super::number::Decimal;
use super::repr::push_float;
use super::scan::next_stop;
use super::tape::{Kind, Mark, Node};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// No spaces, and each number as it was written.
    Compact,
    /// The spaces and escapes of `json.dumps`, but each number as it was written.
    Python,
    /// As `Compact`, with a `b` before bytes and a `d` before a decimal. It is for reading back, and is not JSON.
    Marked,
}

pub fn compact(node: Node) -> String {
    let mut out = String::new();
    push(&mut out, node, Style::Compact);
    out
}

pub fn push(out: &mut String, node: Node, style: Style) {
    let (comma, colon) = if style == Style::Python { (", ", ": ") } else { (",", ":") };
    match (style, node.entry().mark) {
        (Style::Marked, Mark::Bytes) => out.push('b'),
        (Style::Marked, Mark::Decimal) => out.push('d'),
        _ => {}
    }
    match node.kind() {
        _ if node.is_stored_as_null() => out.push_str("null"),
        Kind::Bool => out.push_str(if node.as_bool() { "true" } else { "false" }),
        Kind::Int if node.text().is_empty() => out.push_str(node.as_int().format_into(&mut NumBuffer::new())),
        Kind::Int | Kind::Float | Kind::BigInt => out.push_str(&number_text(node)),
        Kind::String => push_string(out, node.text(), style),
        Kind::Null | Kind::Array | Kind::Object => {
            let is_object = node.kind() == Kind::Object;
            out.push(if is_object { '{' } else { '[' });
            for (index, child) in node.children().enumerate() {
                if index > 0 {
                    out.push_str(comma);
                }
                if is_object {
                    push_string(out, child.key(), style);
                    out.push_str(colon);
                }
                push(out, child, style);
            }
            out.push(if is_object { '}' } else { ']' });
        }
    }
}

/// A number as it was written or, if it never was text, as `json.dumps` would write it.
pub fn number_text(node: Node<'_>) -> Cow<'_, str> {
    match node.as_float() {
        _ if !node.text().is_empty() => node.text().into(),
        _ if node.kind() == Kind::Int => node.as_int().to_string().into(),
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        value if value.is_nan() => "NaN".into(),
        value => {
            let mut text = String::new();
            push_float(&mut text, value);
            text.into()
        }
    }
}

/// Whether this is a number that its double, at its shortest, does not give back.
pub fn is_rounded(node: Node) -> bool {
    const SAFE_DIGITS: usize = 15;
    node.is_number() && {
        let written = number_text(node);
        written.len() > SAFE_DIGITS
            && Decimal::parse(&written) != Decimal::parse(zmij::Buffer::new().format(node.as_float()))
    }
}

pub fn push_string(out: &mut String, text: &str, style: Style) {
    out.push('"');
    let mut start = 0;
    loop {
        let end = next_stop(text.as_bytes(), start);
        let run = &text[start..end];
        if style != Style::Python || run.bytes().fold(0, u8::max) < 0x7f {
            out.push_str(run);
        } else {
            run.encode_utf16().for_each(|unit| push_unit(out, unit));
        }
        match text.as_bytes().get(end) {
            None => return out.push('"'),
            Some(b'"') => out.push_str("\\\""),
            Some(b'\\') => out.push_str("\\\\"),
            Some(b'\n') => out.push_str("\\n"),
            Some(b'\r') => out.push_str("\\r"),
            Some(b'\t') => out.push_str("\\t"),
            Some(0x08) => out.push_str("\\b"),
            Some(0x0c) => out.push_str("\\f"),
            Some(&control) => push_unit(out, control.into()),
        }
        start = end + 1;
    }
}

fn push_unit(out: &mut String, unit: u16) {
    if (0x20..0x7f).contains(&unit) {
        out.push(char::from(unit as u8));
    } else {
        let _ = write!(out, "\\u{unit:04x}");
    }
}
