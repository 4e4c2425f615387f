//! Finds a table's header and first row among its first records.
//!
//! A record above the header is skipped only if it cannot be a row of the table. A record that
//! could be either of header, row and comment is an error that names the options which decide it.

use std::collections::BTreeMap;

use super::records::CsvRecord;
use crate::transfer::format_excerpt;
use crate::transfer::import::error::{make_encoding_error, make_line_error};
use crate::transfer::import::field_path::make_stored_name;
use crate::transfer::import::options::{HierarchyFormat, Import};
use crate::transfer::number::resembles_number;
use crate::{Error, Result};

pub(super) const SAMPLE_RECORDS: usize = 100;

/// The first records after the lines of `--skip`.
#[derive(Default)]
pub(super) struct RecordSample {
    pub records: Vec<CsvRecord>,
    /// The line after the last record.
    pub end_line: u64,
    /// The error that ended the sample. Reading the rows encounters it again.
    pub error: Option<Error>,
    /// Whether the sample is the whole table.
    pub is_complete: bool,
    /// Whether the delimiter is neither specified nor the default of the format.
    pub has_inferred_delimiter: bool,
}

pub(super) struct TableLayout {
    /// As written in the header or in `--columns`.
    pub names: Vec<String>,
    pub header_line: u64,
    pub first_row_line: u64,
}

impl TableLayout {
    pub fn from_sample(
        sample: RecordSample,
        options: &Import,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let records = &sample.records[..];
        let width = find_usual_width(records).0.max(options.columns.len());
        let is_preamble = |record: &&CsvRecord| {
            let is_comment = record.get_cell(0).starts_with('#') && record.len() < width;
            record.is_blank() || !options.header && (record.is_fence() || is_comment)
        };
        let mut start = records.iter().take_while(is_preamble).count();
        let mut names = options.columns.clone();
        let has_header = if options.header {
            true
        } else if names.is_empty() {
            start += find_header(&records[start..], options);
            check_header(&sample, start, options)?;
            true
        } else {
            start += count_comments(&records[start..], options)?;
            records.get(start).is_some_and(|first| has_names(first, &names))
        };
        if names.is_empty() {
            match (records.get(start), sample.error) {
                (Some(header), _) if header.iterate_cells().any(|cell| cell.contains('\0')) => {
                    return Err(make_encoding_error(header.line));
                }
                (Some(header), _) => {
                    names.extend(header.iterate_cells().map(|cell| cell.trim().to_owned()))
                }
                (None, Some(error)) => return Err(error),
                (None, None) if sample.is_complete => {}
                (None, None) => {
                    let detail = "no header was found up to here; pass --skip or --columns";
                    return Err(make_line_error(sample.end_line, detail));
                }
            }
        }
        for record in &records[..start] {
            if let Some(text) =
                record.iterate_nonempty().next().filter(|text| !text.starts_with('#'))
            {
                notes.push(format!(
                    "line {} was skipped as a title: {}",
                    record.line,
                    format_excerpt(text)
                ));
            }
        }
        let get_line =
            |index| records.get(index).map_or(sample.end_line, |record: &CsvRecord| record.line);
        Ok(Self {
            names,
            header_line: get_line(start),
            first_row_line: get_line(start + usize::from(has_header)),
        })
    }
}

/// The most frequent number of cells above one, and the number of records that have it.
pub(super) fn find_usual_width(records: &[CsvRecord]) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    for record in records.iter().filter(|record| record.len() > 1) {
        *counts.entry(record.len()).or_insert(0) += 1;
    }
    counts.into_iter().max_by_key(|&(_, count)| count).unwrap_or((1, 0))
}

/// Ignores letter case, and the replacement of dots.
pub(super) fn is_same_name(cell: &str, name: &str) -> bool {
    make_stored_name(cell.trim()).to_lowercase() == make_stored_name(name).to_lowercase()
}

fn has_names(record: &CsvRecord, names: &[String]) -> bool {
    record.len() >= names.len()
        && record.iterate_cells().zip(names).all(|(cell, name)| is_same_name(cell, name))
}

/// Whether `record` begins with `_id`, or has every field that the options name.
fn is_confirmed_header(record: &CsvRecord, options: &Import) -> bool {
    let fields = options.list_source_fields();
    let has_field = |field: &&str| record.iterate_cells().any(|cell| is_same_name(cell, field));
    record.get_cell(0) == "_id" || !fields.is_empty() && fields.iter().all(has_field)
}

fn has_number(record: &CsvRecord) -> bool {
    record.iterate_nonempty().any(resembles_number)
}

fn has_comment_prefix(record: &CsvRecord) -> bool {
    record.get_cell(0).starts_with("# ")
}

/// The index of the most probable header.
fn find_header(records: &[CsvRecord], options: &Import) -> usize {
    let max_count = records.iter().map(CsvRecord::count_nonempty).max().unwrap_or(0);
    // Data frames leave the name of the first column empty.
    let is_full = |record: &CsvRecord| {
        record.count_nonempty() == max_count
            || record.get_cell(0).is_empty() && record.count_nonempty() + 1 == max_count
    };
    let is_candidate = |record: &CsvRecord| match record.count_nonempty() {
        0 => false,
        1 => is_full(record),
        _ => true,
    };
    // A data row may contain the same words, but has no more cells than the header above it.
    if let Some(index) =
        records.iter().position(|it| is_candidate(it) && is_confirmed_header(it, options))
        && records[..index].iter().all(|above| {
            has_comment_prefix(above) || above.count_nonempty() < records[index].count_nonempty()
        })
    {
        return index;
    }
    // Export metadata is a narrower block, which an empty row separates from the table.
    if let Some(index @ 1..) = records.iter().position(is_full)
        && records[index - 1].is_blank()
        && !has_number(&records[index])
    {
        return index;
    }
    // A single name above data is a header with too few cells, and not a title.
    records.iter().position(is_candidate).filter(|&index| !has_number(&records[index])).unwrap_or(0)
}

/// Fails if the record at `index` may be something other than the header.
fn check_header(sample: &RecordSample, index: usize, options: &Import) -> Result<()> {
    let Some(header) = sample.records.get(index) else { return Ok(()) };
    if is_confirmed_header(header, options) {
        return Ok(());
    }
    let next = sample.records[index + 1..].iter().find(|record| !record.is_blank());
    let previous = sample.records[..index].last();
    let (line, first_cell) = (header.line, format_excerpt(header.get_cell(0)));
    let mut cells = header.iterate_cells().enumerate();
    let value =
        cells.find(|&(column, cell)| is_data_value(cell, next.map(|next| next.get_cell(column))));
    let detail = if let Some((_, cell)) = value {
        format!(
            "{} may be a value or a column name; name the columns with --columns, or pass --header \
             if this line is the header",
            format_excerpt(cell)
        )
    } else if has_comment_prefix(header) && next.is_some_and(|next| !has_number(next)) {
        format!("{first_cell} may be a comment or a column name; pass --skip {line} or --header")
    } else if header.len() > 1
        && header.count_nonempty() == 1
        && !header.get_cell(0).is_empty()
        && next.is_some_and(|next| next.count_nonempty() > 1)
    {
        format!(
            "{first_cell} may be a title or the only column name; pass --skip {line} or --header"
        )
    } else if let Some(title) =
        previous.filter(|it| it.len() == 1 && !it.is_blank() && !it.is_fence())
        && sample.has_inferred_delimiter
        && !title.get_cell(0).starts_with('#')
        && !next.is_some_and(has_number)
    {
        let (line, title) = (title.line, format_excerpt(title.get_cell(0)));
        let remedy = format!("pass --skip {line} or --delimiter ,");
        return Err(make_line_error(
            line,
            format!("{title} may be a title or the only column name; {remedy}"),
        ));
    } else {
        return Ok(());
    };
    Err(make_line_error(line, detail))
}

/// Whether `cell` is a number, size, date or file path, like the cell below it. A year is a usual
/// column name, unless the cell below has one too.
fn is_data_value(cell: &str, cell_below: Option<&str>) -> bool {
    let is_numeric = |text: &str| {
        let has_word = text
            .as_bytes()
            .array_windows()
            .any(|pair: &[u8; 2]| pair.iter().all(u8::is_ascii_alphabetic));
        resembles_number(text) || text.starts_with(|c: char| c.is_ascii_digit()) && !has_word
    };
    let starts_with_year = |text: &str| {
        text.bytes().take_while(u8::is_ascii_digit).count() == 4
            && matches!(&text[..2], "19" | "20")
    };
    let is_path = |text: &str| text == "." || text.starts_with('/') || text.starts_with("./");
    if starts_with_year(cell) {
        return is_numeric(cell) && cell_below.is_some_and(starts_with_year);
    }
    is_numeric(cell) && cell_below.is_none_or(|below| below.is_empty() || is_numeric(below))
        || is_path(cell) && cell_below.is_none_or(is_path)
}

/// The number of comments at the start of a table without a header, among the records that have
/// enough cells to be rows.
fn count_comments(records: &[CsvRecord], options: &Import) -> Result<usize> {
    let Some(first) = records.first().filter(|first| has_comment_prefix(first)) else {
        return Ok(0);
    };
    if options.skip.is_some() || first.iterate_cells().skip(1).any(resembles_number) {
        return Ok(0);
    }
    // A root would be the prefix of another path.
    let is_prefix = |record: &CsvRecord| {
        records.iter().filter(|other| other.get_cell(0).starts_with(record.get_cell(0))).count() > 1
    };
    let comment_count = records.iter().take_while(|record| has_comment_prefix(record)).count();
    if matches!(options.hierarchy_format, Some(HierarchyFormat::Path(_)))
        && options.columns.len() == 1
        && !records[..comment_count].iter().any(is_prefix)
    {
        return Ok(comment_count);
    }
    let detail = format!(
        "{} may be a comment or a row; pass --skip {} to omit it, or --skip {} to import it",
        format_excerpt(first.get_cell(0)),
        records[comment_count - 1].line,
        first.line - 1
    );
    Err(make_line_error(first.line, detail))
}
