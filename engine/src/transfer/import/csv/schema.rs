//! Gives each column its stored name and its role, and resolves the field names of the options.

use foldhash::HashSet;

use super::layout::{TableLayout, is_same_name};
use crate::Result;
use crate::transfer::format_excerpt;
use crate::transfer::formula_guard::strip_guard;
use crate::transfer::import::error::{make_line_error, make_unknown_field_error};
use crate::transfer::import::field_path::{format_rename_note, make_stored_name};
use crate::transfer::import::options::{Apostrophes, HierarchyFormat, Import};
use crate::transfer::import::target::HierarchyIndexFields;

/// The name in `--columns` of a column to omit.
const OMITTED_NAME: &str = "-";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ColumnRole {
    /// Typed by its own cells.
    Data,
    Id,
    Parent,
    /// Ids in a JSON array or separated by `--separator`.
    IdList,
    /// One id, or a JSON array of ids.
    IdOrArray,
    /// One end of an edge document.
    EdgeEnd,
    /// A path, a level or a code, which is always text.
    Segments,
    Text,
    /// Embedded documents, which a dotted path addresses.
    Json,
    Omitted,
}

impl ColumnRole {
    /// Whether the cells hold values of `_id`. All such columns get one type.
    pub fn is_key(self) -> bool {
        matches!(self, Self::Id | Self::Parent | Self::IdList | Self::IdOrArray)
    }
}

pub(super) struct TableColumn {
    pub name: String,
    pub role: ColumnRole,
    /// Whether the header has no name for it.
    pub is_unnamed: bool,
}

pub(super) fn resolve_columns(
    layout: &TableLayout,
    options: &mut Import,
    index_fields: &HierarchyIndexFields,
    notes: &mut Vec<String>,
) -> Result<Vec<TableColumn>> {
    let names = make_column_names(layout, options, notes)?;
    options
        .rename_fields(|field| Some(make_stored_name(field)).filter(|name| names.contains(name)));
    let source_fields = options.list_source_fields();
    let is_in_column = |field: &str, name: &str| field.split('.').next() == Some(name);
    if let Some(field) =
        source_fields.iter().find(|field| !names.iter().any(|name| is_in_column(field, name)))
    {
        return Err(make_unknown_field_error(
            field,
            layout.names.iter().filter(|name| !name.is_empty()),
        ));
    }
    let fields = source_fields.into_iter().chain(options.list_indexed_fields());
    let dotted_fields: Vec<_> =
        fields.chain(index_fields.iterate_all()).filter(|field| field.contains('.')).collect();
    let create_column = |(name, written_name): (String, &String)| {
        let is_embedded = !options.strings.contains(&name)
            && dotted_fields.iter().any(|field| is_in_column(field, &name));
        let role =
            if is_embedded { ColumnRole::Json } else { get_role(&name, options, index_fields) };
        TableColumn { name, role, is_unnamed: written_name.is_empty() }
    };
    Ok(names.into_iter().zip(&layout.names).map(create_column).collect())
}

fn make_column_names(
    layout: &TableLayout,
    options: &Import,
    notes: &mut Vec<String>,
) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for (number, name) in (1..).zip(&layout.names) {
        let is_literal = !options.columns.is_empty();
        let name =
            if is_literal { name } else { apply_apostrophes(layout.header_line, name, options)? };
        if name.contains('.') {
            notes.push(format!("column {}", format_rename_note(name)));
        }
        names.push(if name.is_empty() {
            format!("column{number}")
        } else {
            make_stored_name(name)
        });
    }
    // A column that an option names in another letter case takes the option's spelling.
    for field in
        options.list_source_fields().into_iter().chain(options.list_indexed_fields()).chain(["_id"])
    {
        let stored_name = make_stored_name(field);
        if !names.contains(&stored_name) {
            let matching = names.iter_mut().filter(|name| is_same_name(name, field));
            matching.for_each(|name| name.clone_from(&stored_name));
        }
    }
    let mut seen_names = HashSet::default();
    let mut stored_names = names.iter().filter(|name| !is_omitted(name, options));
    if let Some(name) = stored_names.find(|name| !seen_names.insert(*name)) {
        let remedy = "name the columns with --columns, and add --header if this line is the header";
        let detail = format!("two columns are named {}; {remedy}", format_excerpt(name));
        return Err(make_line_error(layout.header_line, detail));
    }
    Ok(names)
}

fn is_omitted(name: &str, options: &Import) -> bool {
    name == OMITTED_NAME && !options.columns.is_empty()
}

fn get_role(name: &String, options: &Import, index_fields: &HierarchyIndexFields) -> ColumnRole {
    use HierarchyFormat::*;
    match options
        .hierarchy_format
        .as_ref()
        .filter(|_| options.list_hierarchy_fields().contains(name))
    {
        _ if is_omitted(name, options) => ColumnRole::Omitted,
        Some(Path(_) | Levels(_) | Code(_)) => ColumnRole::Segments,
        Some(Children(_) | Ancestors(_) | Parents(_)) => ColumnRole::IdList,
        _ if name == options.get_id_field() => ColumnRole::Id,
        _ if Some(name.as_str()) == options.get_tree_field() => ColumnRole::Parent,
        _ if index_fields.tree_links.contains(name) => ColumnRole::Parent,
        _ if index_fields.closure_links.contains(name) => ColumnRole::IdOrArray,
        _ if options.strings.contains(name) || options.dates.contains(name) => ColumnRole::Text,
        _ if index_fields.edge_ends.contains(name) => ColumnRole::EdgeEnd,
        _ => ColumnRole::Data,
    }
}

/// Keeps or removes an apostrophe that may be a formula guard, as `--apostrophes` specifies.
#[inline]
pub(super) fn apply_apostrophes<'c>(line: u64, cell: &'c str, options: &Import) -> Result<&'c str> {
    match (strip_guard(cell), options.apostrophes) {
        (None, _) | (_, Some(Apostrophes::Keep)) => Ok(cell),
        (Some(text), Some(Apostrophes::Strip)) => Ok(text),
        (Some(_), None) => {
            let detail = format!(
                "the apostrophe of {} may be text, or an export's guard against formulas; pass \
                 --apostrophes keep or --apostrophes strip",
                format_excerpt(cell)
            );
            Err(make_line_error(line, detail))
        }
    }
}
