//! The first pass over a table, which collects the evidence for the column types and recognizes a
//! totals row. It stays one record behind the reader, so that the last can be left out.

use std::mem;

use super::cell::{is_absent, is_root_marker, list_ids};
use super::column::ColumnEvidence;
use super::records::CsvRecord;
use super::schema::{ColumnRole, TableColumn};
use crate::Result;
use crate::transfer::cell_text::is_totals_label;
use crate::transfer::import::error::make_line_error;
use crate::transfer::import::options::{HierarchyFormat, Import, TotalsRow};
use crate::transfer::number::{parse_plain_integer, resembles_number};

pub(super) struct TableSurvey<'a> {
    options: &'a Import,
    columns: &'a [TableColumn],
    key_evidence: ColumnEvidence,
    edge_evidence: ColumnEvidence,
    column_evidence: Vec<ColumnEvidence>,
    last_record: CsvRecord,
    /// Whether a row refers to a node whose name is a totals label.
    has_label_reference: bool,
    line_without_id: Option<u64>,
}

impl<'a> TableSurvey<'a> {
    pub fn new(options: &'a Import, columns: &'a [TableColumn]) -> Self {
        Self {
            options,
            columns,
            key_evidence: ColumnEvidence::for_keys(),
            edge_evidence: ColumnEvidence::for_keys(),
            column_evidence: vec![ColumnEvidence::default(); columns.len()],
            last_record: CsvRecord::default(),
            has_label_reference: false,
            line_without_id: None,
        }
    }

    pub fn get_evidence(&self, index: usize) -> &ColumnEvidence {
        match self.columns[index].role {
            role if role.is_key() => &self.key_evidence,
            ColumnRole::EdgeEnd => &self.edge_evidence,
            _ => &self.column_evidence[index],
        }
    }

    #[inline]
    pub fn push_record(&mut self, record: &mut CsvRecord) -> Result<()> {
        mem::swap(record, &mut self.last_record);
        self.add_evidence(record)
    }

    /// Returns the line of the totals row that is to be skipped.
    pub fn finish(&mut self, notes: &mut Vec<String>) -> Result<Option<u64>> {
        let record = mem::take(&mut self.last_record);
        let is_skipped =
            self.options.totals != Some(TotalsRow::Keep) && self.is_totals_row(&record);
        match (is_skipped, self.options.totals) {
            (false, _) => self.add_evidence(&record)?,
            (true, None) => {
                let detail = "this may be a row of totals; pass --totals skip or --totals keep";
                return Err(make_line_error(record.line, detail));
            }
            (true, _) => notes.push(format!("line {} was skipped as a row of totals", record.line)),
        }
        if !is_skipped && self.options.totals == Some(TotalsRow::Skip) {
            notes.push("--totals skip found no row of totals".into());
        }
        notes.extend(
            self.line_without_id.map(|line| format!("line {line} is the first row with no id")),
        );
        Ok(is_skipped.then_some(record.line))
    }

    #[inline]
    fn add_evidence(&mut self, record: &CsvRecord) -> Result<()> {
        let (line, options) = (record.line, self.options);
        let columns = self.columns.iter().zip(&mut self.column_evidence);
        for (cell, (column, evidence)) in record.iterate_cells().zip(columns) {
            match column.role {
                ColumnRole::Id if is_absent(cell, options) => {
                    _ = self.line_without_id.get_or_insert(line)
                }
                _ if is_absent(cell, options) => {}
                ColumnRole::Data => evidence.add_cell(line, cell),
                ColumnRole::Id => self.key_evidence.add_cell(line, cell),
                ColumnRole::EdgeEnd => self.edge_evidence.add_cell(line, cell),
                ColumnRole::Parent if is_root_marker(cell, options) => {}
                ColumnRole::Parent => {
                    self.has_label_reference |= is_totals_label(cell);
                    self.key_evidence.add_cell(line, cell);
                }
                ColumnRole::IdList | ColumnRole::IdOrArray => {
                    for id in list_ids(line, cell, column.role, options)? {
                        self.has_label_reference |= is_totals_label(&id);
                        self.key_evidence.add_cell(line, &id);
                    }
                }
                ColumnRole::Segments => {
                    let mut segments = cell.split(options.separator.as_deref().unwrap_or("/"));
                    self.has_label_reference |=
                        segments.next().map(str::trim).is_some_and(is_totals_label);
                }
                ColumnRole::Text | ColumnRole::Json | ColumnRole::Omitted => {}
            }
        }
        Ok(())
    }

    /// Whether `record` has a totals label and a number, or has a column's sum and no other text.
    fn is_totals_row(&self, record: &CsvRecord) -> bool {
        let cells = record.iterate_cells().take(self.columns.len()).enumerate();
        let cells: Vec<_> = cells.filter(|(_, cell)| !is_absent(cell, self.options)).collect();
        let Some((&(first_index, first_cell), other_cells)) = cells.split_first() else {
            return false;
        };
        let is_sum = |&(index, cell): &(usize, &str)| self.column_evidence[index].has_sum(cell);
        let has_sum = cells.iter().any(is_sum);
        let is_in_hierarchy =
            self.columns.iter().any(|column| column.role.is_key() && column.role != ColumnRole::Id);
        let is_node = |&(index, _): &(usize, &str)| {
            let TableColumn { name, role, .. } = &self.columns[index];
            is_in_hierarchy && role.is_key()
                || matches!(&self.options.hierarchy_format, Some(HierarchyFormat::NestedSet(bounds)) if bounds.contains(name))
        };
        // A totals row may also sum the columns of ids.
        let key_cells = cells.iter().filter(|(index, _)| self.columns[*index].role.is_key());
        let key_sum = key_cells
            .filter_map(|(_, cell)| parse_plain_integer(cell))
            .fold(0, i64::saturating_add);
        let has_key_sum = self.key_evidence.has_sum(&key_sum.to_string());
        let is_label_among_ids =
            self.columns[first_index].role == ColumnRole::Id && self.key_evidence.is_numeric();
        if other_cells.iter().any(is_node)
            && !(is_totals_label(first_cell) && (has_key_sum || is_label_among_ids))
        {
            return false;
        }
        let has_number = other_cells.iter().any(|(_, cell)| resembles_number(cell));
        if is_totals_label(first_cell) {
            let is_among_numbers = self.get_evidence(first_index).is_numeric();
            return !self.has_label_reference && (has_number || is_among_numbers);
        }
        let is_data_number = |&(index, cell): &(usize, &str)| {
            self.columns[index].role == ColumnRole::Data && resembles_number(cell)
        };
        let is_requested = self.options.totals == Some(TotalsRow::Skip);
        if first_index > 0 && cells.iter().all(is_data_number) {
            return has_sum || is_requested;
        }
        has_sum && (is_requested || first_cell.split_whitespace().any(is_totals_label))
    }
}
