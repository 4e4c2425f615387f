//! Determines the delimiter of a table from its first records.

use super::layout::{RecordSample, SAMPLE_RECORDS, find_usual_width, is_same_name};
use super::records::{CsvDialect, CsvRecord, CsvRecordReader};
use crate::Result;
use crate::transfer::import::line_buffer::LineBuffer;
use crate::transfer::import::options::Import;
use crate::transfer::{Format, MAX_COLUMNS};

/// A delimiter that text does not contain, for a table in which each line is one cell.
const NO_DELIMITER: &str = "\0";

/// Consumes the lines of `--skip` and a `sep=` line, and none of the records.
pub(super) fn detect_dialect(
    line_buffer: &mut LineBuffer<'_>,
    options: &Import,
) -> Result<(CsvDialect, RecordSample)> {
    line_buffer.skip_to(options.get_first_line())?;
    let declared_delimiter = consume_sep_line(line_buffer)?;
    while memchr::memchr_iter(line_buffer.newline(), line_buffer.rest()).nth(1).is_none()
        && line_buffer.extend()?
    {}
    let column_count = options.columns.len();
    let max_cells = if column_count == 0 { MAX_COLUMNS + 1 } else { column_count };
    let try_delimiter = |delimiter: &str| {
        let dialect =
            CsvDialect { delimiter: delimiter.into(), quotes: !options.ignores_quotes, max_cells };
        read_sample(line_buffer, &dialect).map(|sample| (dialect, sample))
    };
    if let Some(delimiter) = options.delimiter.as_ref().or(declared_delimiter.as_ref()) {
        return try_delimiter(delimiter);
    }
    let default_delimiter = if options.format == Some(Format::Tsv) { "\t" } else { "," };
    let mut best = try_delimiter(default_delimiter)?;
    let mut records = best.1.records.iter().filter(|record| !record.is_blank());
    if column_count == 1 {
        let has_empty_last_column =
            records.all(|record| record.len() == 2 && record.get_cell(1).is_empty());
        return if has_empty_last_column { Ok(best) } else { try_delimiter(NO_DELIMITER) };
    }
    if records.next().is_some_and(|first| is_single_column_header(first, options)) {
        return Ok(best);
    }
    let count_matching_records = |sample: &RecordSample| {
        let (width, count) = find_usual_width(&sample.records);
        let fits = width > 1 && (column_count == 0 || width == column_count);
        // A character in a few cells of a single column is not a delimiter.
        let single_cells =
            sample.records.iter().filter(|record| record.len() == 1 && !record.is_blank());
        if fits && count * 4 > single_cells.count() { count } else { 0 }
    };
    // Tabs and semicolons are rarer in text than commas are, so they win a tie.
    for (delimiter, wins_ties) in
        [(",", false), (";", default_delimiter == ","), ("\t", true), ("|", false)]
    {
        let other = try_delimiter(delimiter)?;
        let (other_count, best_count) =
            (count_matching_records(&other.1), count_matching_records(&best.1));
        let is_wider = find_usual_width(&other.1.records).0 >= find_usual_width(&best.1.records).0;
        if other_count > best_count
            || other_count == best_count && other_count > 0 && wins_ties && is_wider
        {
            best = other;
        }
    }
    best.1.has_inferred_delimiter = best.0.delimiter != default_delimiter;
    Ok(best)
}

fn is_single_column_header(record: &CsvRecord, options: &Import) -> bool {
    let (name, fields) = (record.get_cell(0), options.list_source_fields());
    let is_only_field = !fields.is_empty() && fields.iter().all(|field| is_same_name(name, field));
    record.len() == 1 && (name == "_id" || is_only_field)
}

/// Consumes the `sep=;` line that declares a delimiter to Excel.
fn consume_sep_line(line_buffer: &mut LineBuffer<'_>) -> Result<Option<String>> {
    let Some(length) = line_buffer.line_length()? else { return Ok(None) };
    match line_buffer.rest()[..length - 1] {
        [b's', b'e', b'p', b'=', delimiter] | [b's', b'e', b'p', b'=', delimiter, b'\r'] => {
            line_buffer.advance_line(length);
            Ok(Some(char::from(delimiter).to_string()))
        }
        _ => Ok(None),
    }
}

fn read_sample(line_buffer: &LineBuffer<'_>, dialect: &CsvDialect) -> Result<RecordSample> {
    let text = line_buffer.rest();
    let length = memchr::memrchr(line_buffer.newline(), text).map_or(0, |offset| offset + 1);
    let mut copy = LineBuffer::new(&text[..length])?.starting_at(line_buffer.line());
    let mut reader = CsvRecordReader::new(&mut copy, dialect);
    let (mut sample, mut record) = (RecordSample::default(), CsvRecord::default());
    while sample.records.len() < SAMPLE_RECORDS {
        match reader.read_record(&mut record) {
            Ok(true) => sample.records.push(record.clone()),
            result => {
                sample.is_complete = line_buffer.ended();
                sample.error = result.err();
                break;
            }
        }
    }
    sample.end_line = reader.get_line();
    Ok(sample)
}
