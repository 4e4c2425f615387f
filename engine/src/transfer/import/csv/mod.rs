//! Reads a table, from CSV or a spreadsheet, in two passes: one determines the type of each column,
//! and one builds the documents. The rows are kept in a spill file in between.

mod cell;
mod column;
mod dialect;
mod layout;
#[cfg(feature = "spreadsheets")]
mod ods_size;
mod records;
mod schema;
#[cfg(feature = "spreadsheets")]
mod sheet;
mod survey;
mod type_resolution;
#[cfg(feature = "spreadsheets")]
mod workbook;

use std::io::{self, Read};

use cladedb_index::{DocBuilder, DocRef};

use self::cell::CellConverter;
use self::column::{ColumnFormat, ColumnType};
use self::layout::TableLayout;
use self::records::{CsvDialect, CsvRecord, RecordVisitor, visit_text_records};
use self::schema::{ColumnRole, TableColumn, resolve_columns};
use self::survey::TableSurvey;
use self::type_resolution::resolve_formats;
use super::DocumentSink;
use super::error::make_line_error;
use super::line_buffer::LineBuffer;
use super::options::{HierarchyFormat, Import};
use super::producer_thread::run_producer_thread;
use super::target::{HierarchyIndexFields, ImportTarget};
use crate::Result;
use crate::spill_file::SpillFile;

/// A table after its first pass.
pub(super) struct TableSource {
    rows: SpilledRows,
    plan: TablePlan,
}

enum SpilledRows {
    Text(SpillFile, CsvDialect),
    #[cfg(feature = "spreadsheets")]
    Sheet(sheet::SheetRows),
}

struct TablePlan {
    columns: Vec<TableColumn>,
    formats: Vec<ColumnFormat>,
    first_row_line: u64,
    totals_line: Option<u64>,
}

/// Appends all that is read from `source` to `copy`.
struct Tee<'a, R> {
    source: R,
    copy: &'a mut SpillFile,
}

impl<R: Read> Read for Tee<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        self.copy.append(&buffer[..length]).map_err(io::Error::other)?;
        Ok(length)
    }
}

impl TableSource {
    /// Runs the first pass, and changes the field names in `options` to the stored column names.
    pub fn from_text(
        source: impl Read,
        options: &mut Import,
        target: &ImportTarget<'_>,
        index_fields: &HierarchyIndexFields,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let mut copy = SpillFile::new(target.spill_directory);
        let mut line_buffer = LineBuffer::new(Tee { source, copy: &mut copy })?;
        let (dialect, sample) = dialect::detect_dialect(&mut line_buffer, options)?;
        let layout = TableLayout::from_sample(sample, options, notes)?;
        let columns = resolve_columns(&layout, options, index_fields, notes)?;
        let hints = (dialect.delimiter.as_bytes()[0], &[][..]);
        let plan =
            TablePlan::from_first_pass(columns, &layout, hints, options, target, notes, |visit| {
                visit_text_records(line_buffer, &dialect, layout.first_row_line, visit)
            })?;
        Ok(Self { rows: SpilledRows::Text(copy, dialect), plan })
    }

    /// As `from_text`, for one sheet of a workbook.
    #[cfg(feature = "spreadsheets")]
    pub fn from_spreadsheet(
        source: impl Read,
        options: &mut Import,
        target: &ImportTarget<'_>,
        index_fields: &HierarchyIndexFields,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        // A spreadsheet does not store the apostrophe that marks a cell as text.
        options.apostrophes.get_or_insert(super::options::Apostrophes::Keep);
        let (mut rows, sample) = workbook::read_sheet(source, options, target.spill_directory)?;
        let layout = TableLayout::from_sample(sample, options, notes)?;
        let columns = resolve_columns(&layout, options, index_fields, notes)?;
        let hints = (b',', &rows.list_column_types(layout.first_row_line)[..]);
        let plan =
            TablePlan::from_first_pass(columns, &layout, hints, options, target, notes, |visit| {
                rows.visit_records(layout.first_row_line, visit)
            })?;
        Ok(Self { rows: SpilledRows::Sheet(rows), plan })
    }

    #[cfg(not(feature = "spreadsheets"))]
    pub fn from_spreadsheet(
        _: impl Read,
        _: &mut Import,
        _: &ImportTarget<'_>,
        _: &HierarchyIndexFields,
        _: &mut Vec<String>,
    ) -> Result<Self> {
        Err(super::error::make_input_error(
            "the input is a spreadsheet or a ZIP archive; spreadsheets need the feature `spreadsheets`",
        ))
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.plan.columns.iter().any(|column| column.name == name)
    }

    /// Runs the second pass, on a thread of its own.
    pub fn read_documents(self, options: &Import, sink: DocumentSink<'_>) -> Result<()> {
        let Self { mut rows, plan } = self;
        let produce = |sink: DocumentSink<'_>| match &mut rows {
            SpilledRows::Text(copy, dialect) => {
                let line_buffer = LineBuffer::new(copy.open_reader()?)?;
                let padded_index = plan.find_padded_column(dialect, options);
                plan.build_documents(options, padded_index, sink, |visit| {
                    visit_text_records(line_buffer, dialect, plan.first_row_line, visit)
                })
            }
            #[cfg(feature = "spreadsheets")]
            SpilledRows::Sheet(rows) => plan.build_documents(options, None, sink, |visit| {
                rows.visit_records(plan.first_row_line, visit)
            }),
        };
        run_producer_thread(produce, sink)
    }
}

impl TablePlan {
    fn from_first_pass(
        columns: Vec<TableColumn>,
        layout: &TableLayout,
        type_hints: (u8, &[Option<ColumnType>]),
        options: &Import,
        target: &ImportTarget<'_>,
        notes: &mut Vec<String>,
        visit_records: impl FnOnce(RecordVisitor<'_>) -> Result<()>,
    ) -> Result<Self> {
        let (mut survey, min_cells) =
            (TableSurvey::new(options, &columns), count_required_cells(&columns));
        visit_records(&mut |record| match is_data_row(record, min_cells, columns.len())? {
            true => survey.push_record(record),
            false => Ok(()),
        })?;
        let totals_line = survey.finish(notes)?;
        let formats = resolve_formats(&columns, &survey, type_hints, options, target, notes)?;
        Ok(Self { columns, formats, first_row_line: layout.first_row_line, totals_line })
    }

    /// Without quotes, nothing else could preserve the trailing spaces of a file name.
    fn find_padded_column(&self, dialect: &CsvDialect, options: &Import) -> Option<usize> {
        let has_paths = matches!(options.hierarchy_format, Some(HierarchyFormat::Path(_)));
        let index = self.columns.iter().position(|column| column.role == ColumnRole::Segments);
        index.filter(|_| has_paths && !dialect.quotes && !dialect.delimiter.starts_with(' '))
    }

    fn build_documents(
        &self,
        options: &Import,
        padded_index: Option<usize>,
        sink: DocumentSink<'_>,
        visit_records: impl FnOnce(RecordVisitor<'_>) -> Result<()>,
    ) -> Result<()> {
        let columns = self.columns.iter().zip(&self.formats);
        let mut converters: Vec<_> =
            columns.map(|(column, &format)| CellConverter::new(options, column, format)).collect();
        let (min_cells, mut buffer) = (count_required_cells(&self.columns), Vec::new());
        visit_records(&mut |record| {
            if !is_data_row(record, min_cells, self.columns.len())?
                || Some(record.line) == self.totals_line
            {
                return Ok(());
            }
            buffer.clear();
            let mut document = DocBuilder::after(std::mem::take(&mut buffer));
            for (index, (cell, converter)) in
                record.iterate_cells().zip(&mut converters).enumerate()
            {
                let is_padded = Some(index) == padded_index && !cell.is_empty();
                let cell = if is_padded { record.get_padded_cell(index) } else { cell };
                converter.append_cell(&mut document, record.line, cell)?;
            }
            buffer = document.finish();
            sink(record.line, DocRef::stored(&buffer))
        })
    }
}

/// A row must reach the last named column.
fn count_required_cells(columns: &[TableColumn]) -> usize {
    columns.iter().rposition(|column| !column.is_unnamed).map_or(0, |index| index + 1)
}

/// Returns false for a record to ignore, and fails if the number of cells is wrong.
#[inline]
fn is_data_row(record: &CsvRecord, min_cells: usize, max_cells: usize) -> Result<bool> {
    let is_short = record.len() < min_cells;
    if record.is_blank() || is_short && record.is_fence() {
        return Ok(false);
    }
    if is_short
        || record.len() > max_cells
            && record.iterate_cells().skip(max_cells).any(|cell| !cell.is_empty())
    {
        let remedy = "check its quotes, or pass --delimiter, --skip or --columns";
        let detail = format!("expected {min_cells} cells, and found {}; {remedy}", record.len());
        return Err(make_line_error(record.line, detail));
    }
    Ok(true)
}
