//! The options of an import.

use bson::Document;

use crate::transfer::Format;
use crate::transfer::date::DateOrder;
use crate::transfer::number::DecimalMark;
use crate::{Error, Result};

/// The field that stores the order of siblings, unless [`Import::position`] names another.
const DEFAULT_POSITION_FIELD: &str = "position";

/// The handling of a parent id that has no row and no stored document.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MissingParents {
    /// Creates a root with that id, as an edge list needs.
    Create,
    /// Removes the reference, as a salvaged collection needs.
    Root,
}

/// The handling of a last row that resembles a totals row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TotalsRow {
    /// Imports it.
    Keep,
    /// Omits it.
    Skip,
}

/// The handling of an apostrophe before `=`, `+`, `-` or `@` at the start of a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Apostrophes {
    /// It is part of the text.
    Keep,
    /// It guards against formula evaluation, as in an export, and is removed.
    Strip,
}

/// The handling of empty levels before a row's first non-empty level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EmptyLevels {
    /// They repeat the previous row, as merged cells do.
    Fill,
    /// They are ignored, so the first non-empty level is a root.
    Skip,
}

/// An encoding of a hierarchy other than a field with one parent id.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum HierarchyFormat {
    Path(String),
    Levels(Vec<String>),
    Code(String),
    Children(String),
    Ancestors(String),
    NestedSet([String; 2]),
    Parents(String),
}

/// How to read a file into a collection; [`run`](Self::run) does it.
///
/// Each method is the option of `clade import` with the same name, and messages name the options
/// in that form. A field may be a dotted path; a column or field with that exact name takes
/// precedence.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Import {
    pub(super) format: Option<Format>,
    pub(super) encoding: Option<String>,
    pub(super) rows: Option<String>,
    pub(super) sheet: Option<String>,
    pub(super) id: Option<String>,
    pub(super) parent: Option<String>,
    pub(super) roots: Vec<String>,
    pub(super) missing_parents: Option<MissingParents>,
    pub(super) hierarchy_format: Option<HierarchyFormat>,
    pub(super) separator: Option<String>,
    pub(super) scope: Option<String>,
    pub(super) empty_levels: Option<EmptyLevels>,
    pub(super) position: Option<String>,
    pub(super) order_by: Option<String>,
    pub(super) rollups: Vec<String>,
    pub(super) upsert: bool,
    pub(super) definitions: Document,
    pub(super) delimiter: Option<String>,
    pub(super) columns: Vec<String>,
    pub(super) header: bool,
    pub(super) skip: Option<u64>,
    pub(super) ignores_quotes: bool,
    pub(super) totals: Option<TotalsRow>,
    pub(super) apostrophes: Option<Apostrophes>,
    pub(super) strings: Vec<String>,
    pub(super) numbers: Vec<String>,
    pub(super) nulls: Vec<String>,
    pub(super) decimal: Option<DecimalMark>,
    pub(super) dates: Vec<String>,
    pub(super) date_order: Option<DateOrder>,
}

impl Import {
    /// Imports the documents unchanged, and detects the format from the content.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the format.
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Names the encoding of text that has no byte-order mark and is not UTF-8.
    pub fn encoding(self, label: impl Into<String>) -> Self {
        Self { encoding: Some(label.into()), ..self }
    }

    /// Reads the documents at `path` in a JSON wrapper object: `rows.doc` is the field `doc` of
    /// each element of `rows`. The path `.` is the top-level object itself.
    pub fn rows(self, path: impl Into<String>) -> Self {
        Self { rows: Some(path.into()), ..self }
    }

    /// Selects a sheet of a spreadsheet. The default is the only sheet that has data.
    pub fn sheet(self, name: impl Into<String>) -> Self {
        Self { sheet: Some(name.into()), ..self }
    }

    /// Names the field that becomes `_id`.
    pub fn id(self, field: impl Into<String>) -> Self {
        Self { id: Some(field.into()), ..self }
    }

    /// Declares a tree index on `field`. With another hierarchy format, this names the field that
    /// the import writes instead of `parent`.
    pub fn parent(self, field: impl Into<String>) -> Self {
        Self { parent: Some(field.into()), ..self }
    }

    /// Declares a closure index on `field`, which holds any number of parent ids. Rows that differ
    /// only in `field` are merged.
    pub fn parents(self, field: impl Into<String>) -> Self {
        Self { hierarchy_format: Some(HierarchyFormat::Parents(field.into())), ..self }
    }

    /// Adds a parent value that marks a root, or `self` for roots that are their own parent.
    pub fn root(mut self, value: impl Into<String>) -> Self {
        self.roots.push(value.into());
        self
    }

    /// Accepts references to parents that do not exist.
    pub fn missing_parents(self, handling: MissingParents) -> Self {
        Self { missing_parents: Some(handling), ..self }
    }

    /// Derives the tree from paths that end in the node's own name. Missing ancestors are created.
    pub fn path(self, field: impl Into<String>) -> Self {
        Self { hierarchy_format: Some(HierarchyFormat::Path(field.into())), ..self }
    }

    /// Derives the tree from one field for each level, root first. Missing ancestors are created.
    pub fn levels(self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let fields = fields.into_iter().map(Into::into).collect();
        Self { hierarchy_format: Some(HierarchyFormat::Levels(fields)), ..self }
    }

    /// Accepts rows whose first [level](Self::levels) is empty.
    pub fn empty_levels(self, handling: EmptyLevels) -> Self {
        Self { empty_levels: Some(handling), ..self }
    }

    /// Derives the tree from codes: the parent has the longest other code that is a prefix.
    pub fn code(self, field: impl Into<String>) -> Self {
        Self { hierarchy_format: Some(HierarchyFormat::Code(field.into())), ..self }
    }

    /// Sets the separator of path segments (by default `/`), or of the ids in a string (`,`).
    pub fn separator(self, separator: impl Into<String>) -> Self {
        Self { separator: Some(separator.into()), ..self }
    }

    /// Derives the tree from nested objects or arrays of child ids, with their order in `position`.
    pub fn children(self, field: impl Into<String>) -> Self {
        Self { hierarchy_format: Some(HierarchyFormat::Children(field.into())), ..self }
    }

    /// Derives the tree from ancestor ids, root first, in an array or a string.
    pub fn ancestors(self, field: impl Into<String>) -> Self {
        Self { hierarchy_format: Some(HierarchyFormat::Ancestors(field.into())), ..self }
    }

    /// Derives the tree from nested-set bounds, with the order of siblings in `position`.
    pub fn nested_set(self, left: impl Into<String>, right: impl Into<String>) -> Self {
        let fields = [left.into(), right.into()];
        Self { hierarchy_format: Some(HierarchyFormat::NestedSet(fields)), ..self }
    }

    /// Names the field for each value of which the [nested-set](Self::nested_set) bounds restart.
    pub fn scope(self, field: impl Into<String>) -> Self {
        Self { scope: Some(field.into()), ..self }
    }

    /// Names the field that the import writes instead of `position`.
    pub fn position(self, field: impl Into<String>) -> Self {
        Self { position: Some(field.into()), ..self }
    }

    /// Sets the field by which the tree index orders siblings.
    pub fn order_by(self, field: impl Into<String>) -> Self {
        Self { order_by: Some(field.into()), ..self }
    }

    /// Adds a numeric field whose roll-ups the tree index maintains.
    pub fn rollup(mut self, field: impl Into<String>) -> Self {
        self.rollups.push(field.into());
        self
    }

    /// Lets a row replace the document that has its `_id`.
    pub fn upsert(self, upsert: bool) -> Self {
        Self { upsert, ..self }
    }

    /// Declares the indexes, views and options that [`definitions`](crate::transfer::definitions)
    /// or `mongodump` listed.
    pub fn definitions(self, definitions: Document) -> Self {
        Self { definitions, ..self }
    }

    /// Sets the delimiter of a table's cells. With more than one byte, quotes are plain text.
    pub fn delimiter(self, delimiter: impl Into<String>) -> Self {
        Self { delimiter: Some(delimiter.into()), ..self }
    }

    /// Names the columns of a table that has no header. A column named `-` is omitted.
    pub fn columns(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: names.into_iter().map(Into::into).collect(), ..self }
    }

    /// Declares that the first row after [`skip`](Self::skip) is the header, whatever it contains.
    /// With [`columns`](Self::columns), its names are replaced.
    pub fn header(self, header: bool) -> Self {
        Self { header, ..self }
    }

    /// Skips the first `line_count` lines.
    pub fn skip(self, line_count: u64) -> Self {
        Self { skip: Some(line_count), ..self }
    }

    /// Sets whether double quotes enclose a cell, as they do by default.
    pub fn quotes(self, quotes: bool) -> Self {
        Self { ignores_quotes: !quotes, ..self }
    }

    /// Accepts a table whose last row resembles a totals row.
    pub fn totals(self, handling: TotalsRow) -> Self {
        Self { totals: Some(handling), ..self }
    }

    /// Accepts cells such as `'=1+1` and `'-tis`.
    pub fn apostrophes(self, handling: Apostrophes) -> Self {
        Self { apostrophes: Some(handling), ..self }
    }

    /// Adds a column that is stored as text.
    pub fn string(mut self, column: impl Into<String>) -> Self {
        self.strings.push(column.into());
        self
    }

    /// Adds a field whose text is stored as a number.
    pub fn number(mut self, field: impl Into<String>) -> Self {
        self.numbers.push(field.into());
        self
    }

    /// Adds a value that stands for an empty cell, such as `n/a`.
    pub fn null(mut self, value: impl Into<String>) -> Self {
        self.nulls.push(value.into());
        self
    }

    /// Sets the decimal mark of numbers in text.
    pub fn decimal(self, mark: DecimalMark) -> Self {
        Self { decimal: Some(mark), ..self }
    }

    /// Adds a field whose text is stored as a date.
    pub fn date(mut self, field: impl Into<String>) -> Self {
        self.dates.push(field.into());
        self
    }

    /// Sets the order of day and month.
    pub fn date_order(self, order: DateOrder) -> Self {
        Self { date_order: Some(order), ..self }
    }
}

impl Import {
    pub(super) fn is_outline(&self) -> bool {
        self.format == Some(Format::Outline)
    }

    /// The first line that is not skipped.
    pub(super) fn get_first_line(&self) -> u64 {
        self.skip.unwrap_or(0).saturating_add(1)
    }

    /// The field of the tree index, if the options declare one.
    pub(super) fn get_tree_field(&self) -> Option<&str> {
        let derives_parent = self.is_outline()
            || self.hierarchy_format.is_some() && self.get_closure_field().is_none();
        self.parent.as_deref().or(derives_parent.then_some("parent"))
    }

    /// The field of the closure index, if the options declare one.
    pub(super) fn get_closure_field(&self) -> Option<&str> {
        match &self.hierarchy_format {
            Some(HierarchyFormat::Parents(field)) => Some(field),
            _ => None,
        }
    }

    /// The field of the input that holds a row's parent id, if the options name one.
    pub(super) fn get_input_parent_field(&self) -> Option<&str> {
        self.parent.as_deref().filter(|_| self.hierarchy_format.is_none() && !self.is_outline())
    }

    /// The field of the input that holds a row's id.
    pub(super) fn get_id_field(&self) -> &str {
        self.id.as_deref().unwrap_or("_id")
    }

    /// The field to which the import writes the order of siblings, if the input defines one.
    pub(super) fn get_position_field(&self) -> Option<&str> {
        use HierarchyFormat::{Children, NestedSet};
        (self.is_outline() || matches!(self.hierarchy_format, Some(Children(_) | NestedSet(_))))
            .then(|| self.position.as_deref().unwrap_or(DEFAULT_POSITION_FIELD))
    }

    /// The fields that encode the hierarchy format.
    pub(super) fn list_hierarchy_fields(&self) -> &[String] {
        use HierarchyFormat::*;
        match &self.hierarchy_format {
            None => &[],
            Some(Levels(fields)) => fields,
            Some(NestedSet(fields)) => fields,
            Some(
                Path(field) | Code(field) | Children(field) | Ancestors(field) | Parents(field),
            ) => std::slice::from_ref(field),
        }
    }

    /// The fields that the input must have.
    pub(super) fn list_source_fields(&self) -> Vec<&str> {
        let fields = self.id.iter().chain(self.list_hierarchy_fields()).chain(&self.scope);
        let fields = fields.chain(&self.strings).chain(&self.numbers).chain(&self.dates);
        fields.map(String::as_str).chain(self.get_input_parent_field()).collect()
    }

    /// The fields that the tree index reads, besides the parent.
    pub(super) fn list_indexed_fields(&self) -> Vec<&str> {
        self.order_by.iter().chain(&self.rollups).map(String::as_str).collect()
    }

    /// Replaces each field name for which `rename` returns another.
    pub(super) fn rename_fields(&mut self, rename: impl Fn(&str) -> Option<String>) {
        use HierarchyFormat::*;
        let hierarchy_fields: &mut [String] = match &mut self.hierarchy_format {
            None => &mut [],
            Some(Levels(fields)) => fields,
            Some(NestedSet(fields)) => fields,
            Some(
                Path(field) | Code(field) | Children(field) | Ancestors(field) | Parents(field),
            ) => std::slice::from_mut(field),
        };
        let single = [&mut self.id, &mut self.parent, &mut self.scope, &mut self.order_by];
        let lists = [&mut self.rollups, &mut self.strings, &mut self.numbers, &mut self.dates];
        let fields = single.into_iter().flatten().chain(lists.into_iter().flatten());
        for field in fields.chain(hierarchy_fields) {
            if let Some(name) = rename(field) {
                *field = name;
            }
        }
    }

    /// The first option that is set and applies only to tables.
    pub(super) fn find_table_option(&self) -> Option<&'static str> {
        find_first_true([
            (self.delimiter.is_some(), "--delimiter"),
            (!self.columns.is_empty(), "--columns"),
            (self.header, "--header"),
            (!self.strings.is_empty(), "--string"),
            (!self.nulls.is_empty(), "--null"),
            (self.decimal.is_some() && self.numbers.is_empty(), "--decimal"),
        ])
    }

    pub(super) fn validate(&self) -> Result<()> {
        use HierarchyFormat::{Ancestors, Levels, NestedSet};
        let format = &self.hierarchy_format;
        let has_closure = self.get_closure_field().is_some();
        let link_field = self.get_tree_field().or(self.get_closure_field());
        let written_names = self.columns.iter().chain(&self.parent).chain(&self.position);
        let mut names = written_names.chain(self.list_hierarchy_fields());
        let accepts_missing_parents = match format {
            Some(Ancestors(_)) => self.missing_parents == Some(MissingParents::Root),
            Some(_) => has_closure,
            None => !self.is_outline(),
        };
        let violation = find_first_true([
            (
                [&self.delimiter, &self.separator, &self.rows]
                    .iter()
                    .any(|text| text.as_deref() == Some("")),
                "--delimiter, --separator and --rows cannot be empty",
            ),
            (
                self.delimiter.as_ref().is_some_and(|text| text.contains(['"', '\n', '\r'])),
                "--delimiter cannot contain a quote or a line terminator",
            ),
            (
                !self.roots.is_empty() && self.get_input_parent_field().is_none() && !has_closure,
                "--root requires --parent or --parents, and no other hierarchy format",
            ),
            (
                self.missing_parents.is_some() && !accepts_missing_parents,
                "--missing-parents applies to --parent and --parents; `root` also to --ancestors",
            ),
            (has_closure && self.parent.is_some(), "--parents conflicts with --parent"),
            (
                self.is_outline() && (format.is_some() || self.upsert || self.id.is_some()),
                "--format outline conflicts with --id, --upsert and other hierarchy formats",
            ),
            (
                self.scope.is_some() && !matches!(format, Some(NestedSet(_))),
                "--scope requires --nested-set",
            ),
            (
                self.empty_levels.is_some() && !matches!(format, Some(Levels(_))),
                "--empty-levels requires --levels",
            ),
            (
                matches!(format, Some(Levels(fields)) if fields.is_empty()),
                "--levels requires at least one field",
            ),
            (
                self.position.is_some() && self.get_position_field().is_none(),
                "--position requires --children, --nested-set or --format outline",
            ),
            (
                self.get_position_field().is_some_and(|field| {
                    field.contains('.')
                        || ["_id", "name"].contains(&field)
                        || Some(field) == link_field
                }),
                "--position must name a top-level field other than _id, name and the parent field",
            ),
            (
                self.get_tree_field().is_none() && !self.list_indexed_fields().is_empty(),
                "--order-by and --rollup require a tree; add --parent or another hierarchy format",
            ),
            (
                link_field.is_some_and(|field| field == self.get_id_field() || field == "_id"),
                "--parent and --parents cannot name the field that holds a row's own id",
            ),
            (
                names.any(|name| name.is_empty() || name.contains('\0')),
                "a field name in an option cannot be empty or contain a NUL",
            ),
        ]);
        violation.map_or(Ok(()), |message| Err(Error::InvalidArgument(message.into())))
    }
}

fn find_first_true<const N: usize>(entries: [(bool, &'static str); N]) -> Option<&'static str> {
    entries.into_iter().find_map(|(condition, text)| condition.then_some(text))
}
