//! Respells Python's regular expression syntax for the validator, which reads ECMA-262.
//!
//! Most Python-only syntax fails to compile, and so is refused. What is handled here either has an
//! easy equivalent, or would compile and then mean something else.

/// The pattern as the validator must see it, or why it cannot be used.
pub fn translate(pattern: &str) -> Result<String, &'static str> {
    let mut out = String::with_capacity(pattern.len());
    let mut rest = pattern;
    let mut in_class = false;
    let mut dot_matches_all = false;
    while let Some(character) = rest.chars().next() {
        let after = &rest[character.len_utf8()..];
        let (taken, replacement): (usize, Option<String>) = match character {
            '\\' => escape(after, in_class),
            ']' if in_class => {
                in_class = false;
                (1, None)
            }
            _ if in_class => (character.len_utf8(), None),
            '[' => {
                in_class = true;
                let opening = 1 + usize::from(after.starts_with('^'));
                match rest[opening..].strip_prefix(']') {
                    Some(inside) if opening == 2 && starts_class(inside) => {
                        return Err(
                            "[^] is any character in ECMA-262 but opens a class in Python; write [\\s\\S] or [^\\]",
                        );
                    }
                    // Python reads `[]a]` as one class. ECMA-262's `[^]` has no second bracket.
                    Some(inside) if inside.contains(']') => (opening + 1, Some(format!("{}\\]", &rest[..opening]))),
                    _ => (opening, None),
                }
            }
            '.' if dot_matches_all => (1, Some("[\\s\\S]".into())),
            '{' => quantifier(after),
            '(' => group(rest, rest.len() == pattern.len(), &mut dot_matches_all)?,
            _ => (character.len_utf8(), None),
        };
        out.push_str(replacement.as_deref().unwrap_or(&rest[..taken]));
        rest = &rest[taken..];
    }
    Ok(out)
}

/// False if a translated pattern is sure to be matched in one pass.
pub fn may_backtrack(pattern: &str) -> bool {
    let has_reference = pattern
        .split('\\')
        .skip(1)
        .any(|escaped| escaped.starts_with(|next| matches!(next, '1'..='9' | 'k' | 'b' | 'B')));
    has_reference
        || ["(?=", "(?!", "(?<=", "(?<!", "++", "*+", "?+", "}+"].iter().any(|syntax| pattern.contains(syntax))
}

/// Whether the next bracket opens a class that is not empty.
fn starts_class(text: &str) -> bool {
    text.split_once(']').is_some_and(|(before, _)| before.contains('[') && !before.ends_with('['))
}

/// These return the bytes taken, and what to write instead of them.
fn escape(after: &str, in_class: bool) -> (usize, Option<String>) {
    match after.chars().next() {
        None => (1, None),
        Some('Z') if !in_class => (2, Some("\\z".into())),
        Some(bracket @ ('<' | '>')) => (2, Some(bracket.into())),
        Some('p' | 'P' | 'u' | 'N') if after[1..].starts_with('{') => (after.find('}').map_or(2, |end| end + 2), None),
        Some(other) => (1 + other.len_utf8(), None),
    }
}

fn quantifier(after: &str) -> (usize, Option<String>) {
    let is_count = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let bounds = after.split_once('}').map_or("", |(bounds, _)| bounds);
    match bounds.split_once(',') {
        Some(("", most)) if is_count(most) => (1, Some("{0".into())),
        Some((least, most)) if is_count(least) && is_count(most) => (1, None),
        None if !bounds.is_empty() && is_count(bounds) => (1, None),
        _ => (1, Some("\\{".into())),
    }
}

fn group(rest: &str, is_first: bool, dot_matches_all: &mut bool) -> Result<(usize, Option<String>), &'static str> {
    let Some((inside, _)) = rest.strip_prefix("(?").and_then(|after| after.split_once(')')) else {
        return Ok((1, None));
    };
    if inside.starts_with('#') {
        return Ok((inside.len() + 3, Some(String::new())));
    }
    if inside.starts_with("P<") {
        return Ok((3, Some("(?".into())));
    }
    if let Some(name) = inside.strip_prefix("P=") {
        return Ok((inside.len() + 3, Some(format!("\\k<{name}>"))));
    }
    let flags = inside.split(':').next().unwrap_or_default();
    if !flags.bytes().all(|flag| b"aiLmsux-".contains(&flag)) || !flags.contains(['a', 's', 'u', 'L']) {
        return Ok((1, None));
    }
    if flags.contains(['u', 'L']) {
        return Err("the flags (?u) and (?L) are not supported; write \\p{L} for any letter");
    }
    if !is_first || flags != inside || flags.contains('-') {
        return Err("the flags (?s) and (?a) are supported only at the start of a pattern");
    }
    *dot_matches_all = flags.contains('s');
    let others = flags.replace(['a', 's'], "");
    Ok((inside.len() + 3, Some(if others.is_empty() { others } else { format!("(?{others})") })))
}

#[cfg(test)]
mod tests {
    use super::translate;

    #[test]
    fn respells_python_syntax_and_leaves_the_rest() {
        for (python, expected) in [
            (r"^a{,2}\Z", r"^a{0,2}\z"),
            (r"{x}[{]a{2,}\p{L}", r"\{x}[{]a{2,}\p{L}"),
            (r"(?is)a.[.]", r"(?i)a[\s\S][.]"),
            (r"[]a][^]]\<", r"[\]a][^\]]<"),
            (r"[][][^][]", r"[\][][^\][]"),
            (r"[^](?:b)(?#note)", r"[^](?:b)"),
            (r"(?P<n>a)(?P=n)\\Z", r"(?<n>a)\k<n>\\Z"),
        ] {
            assert_eq!(translate(python).unwrap(), expected);
        }
        assert!(translate("a(?s:.)").is_err());
        assert!(translate("[^]*[a]").is_err());
    }
}
