//! Converts the cells of a sheet into records of text, whose line numbers are its row numbers.

use std::path::Path;
use std::{iter, mem};

use calamine::{Data, ExcelDateTime};
use cladedb_index::DocBuilder;

use super::column::ColumnType;
use super::layout::{RecordSample, SAMPLE_RECORDS};
use super::records::{CsvRecord, RecordVisitor};
use crate::transfer::import::error::{make_input_error, make_line_error};
use crate::transfer::import::options::Import;
use crate::transfer::import::value_spool::ValueSpool;
use crate::transfer::number::DecimalMark;
use crate::transfer::{MAX_COLUMNS, MAX_LINE_BYTES, MAX_SPREADSHEET_BYTES};
use crate::{Error, Result};

/// What each position of the rectangle of used cells counts against the size limit.
const BYTES_PER_POSITION: u64 = 8;

pub(super) fn make_size_error() -> Error {
    let limit = MAX_SPREADSHEET_BYTES >> 20;
    make_input_error(format!(
        "the spreadsheet unpacks to more than the limit of {limit} MiB; save it as CSV"
    ))
}

/// The last line on which a column has a cell that is not of each type.
#[derive(Clone, Default)]
struct CellTypeLines {
    last_non_text: u64,
    last_non_date: u64,
}

pub(super) struct SheetRows {
    /// An array of strings for each non-empty row.
    spool: ValueSpool,
    columns: Vec<CellTypeLines>,
    /// The empty columns before this one are not part of the table.
    first_column: usize,
}

impl SheetRows {
    /// The type of each column whose cells from `first_line` on are all text or all dates.
    pub fn list_column_types(&self, first_line: u64) -> Vec<Option<ColumnType>> {
        let get_type = |lines: &CellTypeLines| {
            let text = (lines.last_non_text < first_line).then_some(ColumnType::Text);
            text.or((lines.last_non_date < first_line).then_some(ColumnType::Date))
        };
        self.columns.iter().skip(self.first_column).map(get_type).collect()
    }

    pub fn visit_records(&mut self, first_line: u64, visit: RecordVisitor<'_>) -> Result<()> {
        let (mut record, column_count, first_column) =
            (CsvRecord::default(), self.columns.len(), self.first_column);
        self.spool.replay(|line, row| {
            if line < first_line {
                return Ok(());
            }
            let cells =
                row.as_array().into_iter().flatten().map(|cell| cell.as_str().unwrap_or_default());
            record.assign_cells(
                line,
                cells.chain(iter::repeat("")).take(column_count).skip(first_column),
            )?;
            visit(&mut record)
        })
    }
}

pub(super) struct SheetWriter<'a> {
    options: &'a Import,
    rows: SheetRows,
    row: DocBuilder,
    /// The line of `row`, and the index of its next cell.
    position: (u64, usize),
    row_count: u64,
    text_bytes: u64,
}

impl<'a> SheetWriter<'a> {
    pub fn new(options: &'a Import, spill_directory: &Path) -> Self {
        let rows = SheetRows {
            spool: ValueSpool::new(spill_directory),
            columns: Vec::new(),
            first_column: MAX_COLUMNS,
        };
        Self {
            options,
            rows,
            row: DocBuilder::new_array(),
            position: (0, 0),
            row_count: 0,
            text_bytes: 0,
        }
    }

    /// Cells must arrive in row-major order.
    pub fn add_cell(&mut self, (row, column): (u32, u32), value: &Data) -> Result<()> {
        let (line, column) = (u64::from(row) + 1, column as usize);
        if line < self.options.get_first_line() {
            return Ok(());
        }
        if (line, column) < self.position || column >= MAX_COLUMNS {
            return Err(make_line_error(
                line,
                format!("column {} is out of order or out of range", column + 1),
            ));
        }
        if line > self.position.0 {
            self.finish_row()?;
        }
        let (text, cell_type) =
            format_value(value, self.options.decimal.unwrap_or(DecimalMark::Point));
        (self.position.1..column).for_each(|_| self.row.append_str("", ""));
        self.row.append_str("", &text);
        self.position = (line, column + 1);

        let SheetRows { columns, first_column, .. } = &mut self.rows;
        *first_column = column.min(*first_column);
        columns.resize(columns.len().max(column + 1), CellTypeLines::default());
        if cell_type != Some(ColumnType::Text) {
            columns[column].last_non_text = line;
        }
        if cell_type != Some(ColumnType::Date) {
            columns[column].last_non_date = line;
        }
        self.text_bytes += text.len() as u64;
        let position_bytes = self.row_count * columns.len() as u64 * BYTES_PER_POSITION;
        if self.row.size() > MAX_LINE_BYTES {
            return Err(make_line_error(
                line,
                format!("the row exceeds the limit of {} MiB", MAX_LINE_BYTES >> 20),
            ));
        }
        if self.text_bytes.max(position_bytes) > MAX_SPREADSHEET_BYTES {
            Err(make_size_error())
        } else {
            Ok(())
        }
    }

    fn finish_row(&mut self) -> Result<()> {
        if mem::take(&mut self.position.1) == 0 {
            return Ok(());
        }
        self.row_count += 1;
        let row = mem::replace(&mut self.row, DocBuilder::new_array()).finish_value();
        self.rows.spool.push(self.position.0, row.as_ref())
    }

    pub fn finish(mut self) -> Result<(SheetRows, RecordSample)> {
        self.finish_row()?;
        let is_complete = self.row_count <= SAMPLE_RECORDS as u64 / 2;
        let mut sample = RecordSample { is_complete, ..RecordSample::default() };
        self.rows.visit_records(0, &mut |record| {
            if sample.records.len() < SAMPLE_RECORDS {
                // One blank record stands for the empty rows that separate a title from the table.
                if sample.end_line != 0 && sample.end_line < record.line {
                    let mut blank = CsvRecord::default();
                    blank.line = sample.end_line;
                    sample.records.push(blank);
                }
                sample.end_line = record.line + 1;
                sample.records.push(record.clone());
            }
            Ok(())
        })?;
        Ok((self.rows, sample))
    }
}

/// The text of a cell, and its type if that is `Text` or `Date`.
fn format_value(value: &Data, mark: DecimalMark) -> (String, Option<ColumnType>) {
    match value {
        Data::String(text) => (text.clone(), Some(ColumnType::Text)),
        Data::DateTimeIso(text) => (text.clone(), Some(ColumnType::Date)),
        Data::DateTime(date) => format_date(date),
        Data::Float(number) => {
            let text = if number.abs() < i64::MAX as f64 {
                number.to_string()
            } else {
                format!("{number:e}")
            };
            (if mark == DecimalMark::Point { text } else { text.replace('.', ",") }, None)
        }
        value => (value.to_string(), None),
    }
}

/// A duration, or a time without a date, is text.
fn format_date(date: &ExcelDateTime) -> (String, Option<ColumnType>) {
    /// The serial number of 10000-01-01.
    const END_SERIAL: f64 = 2_958_466.0;
    let days = date.as_f64();
    if date.is_duration() || !(1.0..END_SERIAL).contains(&days) {
        let (sign, seconds) =
            (if days < 0.0 { "-" } else { "" }, (days.abs() * 86_400.0).round() as u64);
        let text =
            format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
        return (text, Some(ColumnType::Text));
    }
    let (year, month, day, hour, minute, second, millisecond) = date.to_ymd_hms_milli();
    let time = format!("T{hour:02}:{minute:02}:{second:02}.{millisecond:03}");
    let time = if days.fract() == 0.0 { "" } else { &time };
    (format!("{year:04}-{month:02}-{day:02}{time}"), Some(ColumnType::Date))
}
