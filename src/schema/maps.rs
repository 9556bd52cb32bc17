//! Whether the keys of an object are data, which makes it a map, or the names of fields.

use super::profile::Profile;
use super::seen::{Class, Seen};

/// Fewer keys make few enough columns, unless they plainly are data.
const MANY_KEYS: usize = 20;

impl Profile {
    pub(super) fn looks_like_map(&self) -> bool {
        let objects = self.seen.count(Class::Object);
        let keys = self.properties.len();
        let rare_keys = self.properties.values().filter(|property| 2 * property.seen.total() < objects).count();
        self.is_map_if(keys >= MANY_KEYS && 2 * rare_keys > keys)
    }

    /// Whether more records with the same keys and types could show it to be a map.
    pub(super) fn may_prove_a_map(&self) -> bool {
        let keys = self.properties.len();
        self.is_map_if(keys >= MANY_KEYS && 2 * self.required().count() < keys)
    }

    pub(super) fn required(&self) -> impl Iterator<Item = &str> {
        let objects = self.seen.count(Class::Object);
        let always =
            self.properties.iter().filter(move |(_, each)| each.seen.total() == objects && !each.has_spellings);
        always.map(|(key, _)| &**key)
    }

    /// It `is_sparse` if most of its many keys are absent from most records.
    fn is_map_if(&self, is_sparse: bool) -> bool {
        let keys = self.properties.len();
        let count = |test: fn(&str) -> bool| self.properties.keys().filter(|key| test(key)).count();
        let nearly_all = |test| keys >= MANY_KEYS && 10 * count(test) >= 9 * keys;
        // Arrow allows no NUL in a column's name.
        if count(|key| key.contains('\0')) > 0 || (is_sparse && nearly_all(is_datum)) {
            return true;
        }
        let mut values = Seen::default();
        self.properties.values().for_each(|property| values.merge(&property.seen));
        // `pop2010` and `pop2020` in every record are fields.
        let is_regular = self.required().count() == keys && count(|key| key.starts_with(char::is_alphabetic)) == keys;
        let has_data_keys = (keys >= 2 && count(is_datum) == keys) || nearly_all(is_identifier);
        let has_language_keys = nearly_all(is_language) && (!is_regular || values.has(&[Class::String]));
        values.variety() <= 1
            && (is_sparse || (has_data_keys && !is_regular) || has_language_keys || self.has_many_alike_values())
    }

    /// Whether its values are objects, or lists of them, that share at least half of their keys.
    fn has_many_alike_values(&self) -> bool {
        let records = || self.properties.values().map(|property| property.items.as_deref().unwrap_or(property));
        let Some(first) = records().next().filter(|_| self.properties.len() >= MANY_KEYS) else {
            return false;
        };
        let is_shared = |key: &str| records().all(|record| record.properties.contains_key(key));
        let shared = first.properties.keys().filter(|key| is_shared(key)).count();
        shared > 0 && records().all(|record| 2 * shared >= record.properties.len())
    }
}

/// Such as a number, a date or a URL.
fn is_datum(key: &str) -> bool {
    let digits = key.bytes().filter(u8::is_ascii_digit).count();
    digits >= 4 || (digits > 0 && digits == key.len()) || key.contains("://")
}

/// Such as `P31`.
fn is_identifier(key: &str) -> bool {
    matches!(key.as_bytes(), [b'A'..=b'Z', digits @ ..] if !digits.is_empty() && digits.iter().all(u8::is_ascii_digit))
}

/// Such as `en` or `zh-hans`.
fn is_language(key: &str) -> bool {
    let language = key.split('-').next().unwrap_or_default();
    matches!(language.len(), 2 | 3) && language.bytes().all(|byte| byte.is_ascii_lowercase())
}
