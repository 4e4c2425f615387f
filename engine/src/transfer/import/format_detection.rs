//! Recognizes a format from the first bytes of the input, and rejects unsupported formats by name.

use super::error::make_input_error;
use crate::Result;
use crate::transfer::Format;

pub(super) const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
/// The container of `.xls` files.
const COMPOUND_FILE_MAGIC: &[u8] = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1";
const SAMPLE_LINE_COUNT: usize = 30;

/// The magic number, the name and the remedy of each unsupported binary format.
const UNSUPPORTED_BINARY_FORMATS: [(&[u8], &str, &str); 5] = [
    (b"\x6d\xe2\x99\x81", "a mongodump archive", "dump to a directory, without --archive"),
    (b"SQLite format 3\0", "a SQLite database", "pipe the output of sqlite3 -json instead"),
    (b"\x28\xb5\x2f\xfd", "a Zstandard file", "decompress it first"),
    (b"\xfd7zXZ\0", "an xz file", "decompress it first"),
    (b"PAR1\x15", "a Parquet file", "convert it to CSV or JSON"),
];

pub(super) fn is_spreadsheet(head: &[u8]) -> bool {
    head.starts_with(ZIP_MAGIC) || head.starts_with(COMPOUND_FILE_MAGIC)
}

/// A dump begins with a length below 2^24 and an element type, or with an empty document.
pub(super) fn is_bson(head: &[u8]) -> bool {
    matches!(head, [_, _, _, 0, 1..=8 | 0x10..=0x13, ..] | [5, 0, 0, 0, 0, ..])
}

pub(super) fn reject_unsupported_binary(head: &[u8]) -> Result<()> {
    match UNSUPPORTED_BINARY_FORMATS.iter().find(|(magic, ..)| head.starts_with(magic)) {
        Some((_, name, remedy)) => {
            Err(make_input_error(format!("the input is {name}, which is not supported; {remedy}")))
        }
        None => Ok(()),
    }
}

/// Returns `stated_format`, or else the format of the text that begins with `head`.
pub(super) fn detect_text_format(head: &str, stated_format: Option<Format>) -> Result<Format> {
    let start = head.trim_start();
    let has_prefix = |prefixes: &[&str]| {
        let starts_with = |prefix: &&str| {
            start.get(..prefix.len()).is_some_and(|text| text.eq_ignore_ascii_case(prefix))
        };
        prefixes.iter().any(starts_with)
    };
    let remedy = "convert it to JSON or CSV";
    if has_prefix(&["<?xml", "<!doctype", "<html"]) {
        return Err(make_input_error(format!(
            "the input is XML or HTML, which is not supported; {remedy}"
        )));
    }
    if let Some(format) = stated_format {
        return Ok(format);
    }
    let lines = head.split(['\n', '\r']).filter(|line| !line.trim().is_empty());
    let lines: Vec<_> =
        lines.filter(|line| !line.starts_with('#')).take(SAMPLE_LINE_COUNT).collect();
    let name = if has_prefix(&["format-version:", "[Typedef]"]) || lines.contains(&"[Term]") {
        "OBO"
    } else if has_prefix(&["(", "[&", "#NEXUS"]) {
        "Newick"
    } else if start.starts_with(['{', '[']) {
        return Ok(Format::Json);
    } else if start.starts_with('<') {
        "XML"
    } else if is_yaml(&lines) {
        "YAML"
    } else if is_outline(&lines) {
        return Err(make_input_error(
            "the input resembles an outline; pass --format outline, or --format csv for a table",
        ));
    } else {
        return Ok(Format::Csv);
    };
    Err(make_input_error(format!(
        "the input resembles {name}, which is not supported; {remedy}, or pass --format csv if it \
         is a table"
    )))
}

/// Whether some line is a mapping entry, and every other is a list item or is indented.
fn is_yaml(lines: &[&str]) -> bool {
    let is_entry = |line: &&str| {
        line.split_once(':').is_some_and(|(key, value)| {
            is_single_cell(key) && (value.is_empty() || value.starts_with(' '))
        })
    };
    lines.first().is_some_and(|line| line.trim_end() == "---" || line.starts_with("%YAML"))
        || lines.iter().all(|line| line.starts_with([' ', '-']) || is_entry(line))
            && lines.iter().any(is_entry)
}

/// Whether the first line is a list item, or is a single cell above an indented line.
fn is_outline(lines: &[&str]) -> bool {
    let [first, rest @ ..] = lines else { return false };
    let has_bullet = |line: &str| ["- ", "* ", "+ "].iter().any(|bullet| line.starts_with(bullet));
    has_bullet(first.trim_start())
        || is_single_cell(first)
            && first.trim() != "_id"
            && rest
                .iter()
                .any(|line| line.starts_with([' ', '\t', '├', '└']) && is_single_cell(line))
}

fn is_single_cell(line: &str) -> bool {
    !line.trim_start().contains([',', ';', '\t', '|'])
}
