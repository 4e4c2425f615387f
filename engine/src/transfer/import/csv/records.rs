//! Splits a text into records of cells.
//!
//! Spaces around a cell are dropped, and those inside its quotes are kept. `csv_core` reads each
//! quoted cell; it accepts any input, so a quote that is never closed, or that is followed by more
//! text, is caught here.

use std::ops::Range;

use csv_core::{ReadFieldResult, Terminator};
use memchr::{memchr, memchr2};

use crate::Result;
use crate::transfer::MAX_COLUMNS;
use crate::transfer::import::error::{make_encoding_error, make_line_error};
use crate::transfer::import::line_buffer::LineBuffer;

const QUOTE_REMEDY: &str = "if quotes are plain text in this file, pass --no-quotes";

/// Receives each record, and may swap it for another to be overwritten.
pub(super) type RecordVisitor<'a> = &'a mut dyn FnMut(&mut CsvRecord) -> Result<()>;

/// Visits the records of `line_buffer` from `first_line` on.
pub(super) fn visit_text_records(
    mut line_buffer: LineBuffer<'_>,
    dialect: &CsvDialect,
    first_line: u64,
    visit: RecordVisitor<'_>,
) -> Result<()> {
    line_buffer.skip_to(first_line)?;
    let mut reader = CsvRecordReader::new(&mut line_buffer, dialect);
    let mut record = CsvRecord::default();
    while reader.read_record(&mut record)? {
        visit(&mut record)?;
    }
    Ok(())
}

#[derive(Clone, Debug, Default)]
pub(super) struct CsvRecord {
    /// The line on which the record starts.
    pub line: u64,
    text: String,
    cells: Vec<Range<usize>>,
}

impl CsvRecord {
    #[inline]
    pub fn iterate_cells(&self) -> impl ExactSizeIterator<Item = &str> + DoubleEndedIterator {
        self.cells.iter().map(|range| &self.text[range.clone()])
    }

    /// The cell at `index`, or an empty one past the end.
    pub fn get_cell(&self, index: usize) -> &str {
        self.cells.get(index).map_or("", |range| &self.text[range.clone()])
    }

    /// The non-empty cell at `index` with its trailing spaces. The delimiter must not begin with one.
    pub fn get_padded_cell(&self, index: usize) -> &str {
        let Range { start, end } = self.cells[index];
        let space_count = self.text[end..].bytes().take_while(|&byte| byte == b' ').count();
        &self.text[start..end + space_count]
    }

    /// Replaces the contents with `cells`, trimmed.
    #[cfg(feature = "spreadsheets")]
    pub fn assign_cells<'c>(
        &mut self,
        line: u64,
        cells: impl Iterator<Item = &'c str>,
    ) -> Result<()> {
        self.line = line;
        self.text.clear();
        self.cells.clear();
        for cell in cells {
            let range = self.append_text(cell.as_bytes())?;
            self.add_trimmed_cell(range)?;
        }
        Ok(())
    }

    #[inline]
    pub fn is_blank(&self) -> bool {
        self.cells.iter().all(Range::is_empty)
    }

    pub fn count_nonempty(&self) -> usize {
        self.iterate_nonempty().count()
    }

    /// Whether this is the line of backticks around a table that was copied from Markdown.
    pub fn is_fence(&self) -> bool {
        self.len() == 1 && self.get_cell(0).starts_with("```")
    }

    pub fn len(&self) -> usize {
        self.cells.len()
    }

    pub fn iterate_nonempty(&self) -> impl Iterator<Item = &str> {
        self.iterate_cells().filter(|cell| !cell.is_empty())
    }

    #[inline]
    fn add_cell(&mut self, cell: Range<usize>) -> Result<()> {
        if self.cells.len() == MAX_COLUMNS {
            return Err(make_line_error(
                self.line,
                format!("a row may have {MAX_COLUMNS} cells at most"),
            ));
        }
        self.cells.push(cell);
        Ok(())
    }

    #[inline]
    fn add_trimmed_cell(&mut self, mut cell: Range<usize>) -> Result<()> {
        let bytes = &self.text.as_bytes()[cell.clone()];
        if ![bytes.first(), bytes.last()].into_iter().flatten().all(u8::is_ascii_graphic) {
            let text = self.text[cell.clone()].trim_start();
            cell.start = cell.end - text.len();
            cell.end = cell.start + text.trim_end().len();
        }
        self.add_cell(cell)
    }

    #[inline]
    fn append_text(&mut self, bytes: &[u8]) -> Result<Range<usize>> {
        let start = self.text.len();
        self.text.push_str(str::from_utf8(bytes).map_err(|_| make_encoding_error(self.line))?);
        Ok(start..self.text.len())
    }
}

/// How the cells of a table are delimited.
#[derive(Clone, Debug)]
pub(super) struct CsvDialect {
    pub delimiter: String,
    pub quotes: bool,
    /// With a delimiter of several characters, the last of this many cells takes the rest.
    pub max_cells: usize,
}

pub(super) struct CsvRecordReader<'w, 'a> {
    line_buffer: &'w mut LineBuffer<'a>,
    dialect: &'w CsvDialect,
    quoted: csv_core::Reader,
    cell: Vec<u8>,
}

impl<'w, 'a> CsvRecordReader<'w, 'a> {
    pub fn new(line_buffer: &'w mut LineBuffer<'a>, dialect: &'w CsvDialect) -> Self {
        let quoted = csv_core::ReaderBuilder::new()
            .delimiter(dialect.delimiter.bytes().next().unwrap_or(b','))
            .terminator(Terminator::Any(line_buffer.newline()))
            .build();
        Self { line_buffer, dialect, quoted, cell: Vec::new() }
    }

    /// The line on which the next record starts.
    pub fn get_line(&self) -> u64 {
        self.line_buffer.line()
    }

    /// Reads the next record, which may be empty. Returns false at the end.
    #[inline]
    pub fn read_record(&mut self, record: &mut CsvRecord) -> Result<bool> {
        let Some(length) = self.line_buffer.line_length()? else { return Ok(false) };
        record.line = self.line_buffer.line();
        record.text.clear();
        record.cells.clear();
        let line = &self.line_buffer.rest()[..length - 1];
        let mut start = 0;
        match *self.dialect.delimiter.as_bytes() {
            [delimiter] if self.dialect.quotes && memchr(b'"', line).is_some() => {
                return self.read_with_quotes(delimiter, record).map(|()| true);
            }
            [delimiter] => {
                record.append_text(line)?;
                for end in memchr::memchr_iter(delimiter, line) {
                    record.add_trimmed_cell(start..end)?;
                    start = end + 1;
                }
            }
            ref delimiter => {
                record.append_text(line)?;
                for end in
                    memchr::memmem::find_iter(line, delimiter).take(self.dialect.max_cells - 1)
                {
                    record.add_trimmed_cell(start..end)?;
                    start = end + delimiter.len();
                }
            }
        }
        record.add_trimmed_cell(start..line.len())?;
        self.line_buffer.advance_line(length);
        Ok(true)
    }

    fn read_with_quotes(&mut self, delimiter: u8, record: &mut CsvRecord) -> Result<()> {
        loop {
            if let Some(length) = self.split_with_quotes(delimiter, record)? {
                self.line_buffer.advance(length);
                return Ok(());
            }
            if !self.line_buffer.extend()? {
                let detail = format!("a quote is never closed; {QUOTE_REMEDY}");
                return Err(make_line_error(record.line, detail));
            }
            record.text.clear();
            record.cells.clear();
        }
    }

    /// The length of the record, or `None` if the buffer ends within it.
    fn split_with_quotes(
        &mut self,
        delimiter: u8,
        record: &mut CsvRecord,
    ) -> Result<Option<usize>> {
        let (all, newline) = (self.line_buffer.rest(), self.line_buffer.newline());
        let mut offset = 0;
        loop {
            offset +=
                all[offset..].iter().take_while(|&&byte| byte == b' ' && byte != delimiter).count();
            let rest = &all[offset..];
            if rest.first() == Some(&b'"') {
                let Some(length) = read_quoted_cell(&mut self.quoted, rest, &mut self.cell) else {
                    return Ok(None);
                };
                let written = rest[..length - 1].trim_ascii_end();
                self.cell.truncate(self.cell.len().saturating_sub(length - 1 - written.len()));
                let quotes = 2 + memchr::memchr_iter(b'"', &self.cell).count();
                if !written.ends_with(b"\"") || written.len() != self.cell.len() + quotes {
                    let detail = format!("text follows a closing quote; {QUOTE_REMEDY}");
                    return Err(make_line_error(record.line, detail));
                }
                let cell = record.append_text(&self.cell)?;
                record.add_cell(cell)?;
                offset += length;
            } else {
                let Some(end) = memchr2(delimiter, newline, rest) else { return Ok(None) };
                let cell = record.append_text(&rest[..end])?;
                record.add_trimmed_cell(cell)?;
                offset += end + 1;
            }
            if all[offset - 1] == newline {
                return Ok(Some(offset));
            }
        }
    }
}

/// Reads a quoted cell, and returns its length with the delimiter or line end that follows it.
fn read_quoted_cell(
    reader: &mut csv_core::Reader,
    input: &[u8],
    cell: &mut Vec<u8>,
) -> Option<usize> {
    reader.reset();
    cell.clear();
    let (mut length, mut chunk) = (0, [0; 256]);
    while length < input.len() {
        let (outcome, read, written) = reader.read_field(&input[length..], &mut chunk);
        cell.extend_from_slice(&chunk[..written]);
        length += read;
        if matches!(outcome, ReadFieldResult::Field { .. }) {
            return Some(length);
        }
    }
    None
}
