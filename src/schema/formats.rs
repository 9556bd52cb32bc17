//! The formats that are checked, alike in every draft.

use jsonschema::formats as standard;

use crate::columns::parse_date;

type Check = fn(&str) -> bool;

pub const FORMATS: [(&str, Check); 19] = [
    ("date", |text| parse_date(text).is_some()),
    ("date-time", standard::is_valid_datetime),
    ("duration", standard::is_valid_duration),
    ("email", is_email),
    ("hostname", is_hostname),
    ("idn-email", standard::is_valid_idn_email),
    ("idn-hostname", standard::is_valid_idn_hostname),
    ("ipv4", standard::is_valid_ipv4),
    ("ipv6", standard::is_valid_ipv6),
    ("iri", standard::is_valid_iri),
    ("iri-reference", standard::is_valid_iri_reference),
    ("json-pointer", standard::is_valid_json_pointer),
    ("regex", standard::is_valid_regex),
    ("relative-json-pointer", standard::is_valid_relative_json_pointer),
    ("time", is_time),
    ("uri", standard::is_valid_uri),
    ("uri-reference", standard::is_valid_uri_reference),
    ("uri-template", standard::is_valid_uri_template),
    ("uuid", standard::is_valid_uuid),
];

/// Also takes `HH:MM:SS`, the only form that python-jsonschema accepts.
fn is_time(text: &str) -> bool {
    standard::is_valid_time(text) || (text.len() == 8 && standard::is_valid_time(&format!("{text}Z")))
}

/// RFC 1123 allows `--` in any label; only `xn--` labels have rules of their own.
fn is_hostname(text: &str) -> bool {
    let is_punycode = |label: &str| label.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("xn--"));
    standard::is_valid_hostname(text)
        || (!text.split('.').any(is_punycode) && standard::is_valid_hostname_rfc1034(text))
}

/// Also takes non-ASCII addresses, and any domain that is a host name.
fn is_email(text: &str) -> bool {
    // The library takes a display name, as in `A B <a@b.org>`; the standard does not.
    if text.ends_with('>') {
        return false;
    }
    if !text.is_ascii() {
        return standard::is_valid_idn_email(text);
    }
    standard::is_valid_email(text)
        || text.rsplit_once('@').is_some_and(|(local, domain)| {
            is_hostname(domain) && standard::is_valid_email(&format!("{local}@example.org"))
        })
}
