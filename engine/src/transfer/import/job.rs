//! Runs an import: connects the reader, the conversions and the writes, and attributes errors to lines.

use std::io::Read;
use std::thread;

use bson::{Bson, Document};
use cladedb_index::{DocRef, Value, ValueRef};

use super::DocumentSink;
use super::error::{make_input_error, make_line_error};
use super::field_checks::{RequiredFields, RollupCheck};
use super::field_mapper::FieldMapper;
use super::field_path::{get_field, set_field};
use super::hierarchy_format::HierarchyPipeline;
use super::index_definitions::{CollectionDefinitions, create_collection};
use super::input::open_input;
use super::options::Import;
use super::source::DocumentSource;
use super::target::{HierarchyIndexFields, ImportTarget};
use super::value_spool::ValueSpool;
use crate::api::access::WriteScope;
use crate::catalog::PRIMARY_INDEX;
use crate::transfer::Format;
use crate::{Database, Error, Result, Transaction};

/// Parent values, in lower case, that more probably mark a root than name a node.
const COMMON_ROOT_MARKERS: [&str; 13] =
    ["0", "-1", "-", "null", "(null)", "none", "nil", "na", "n/a", "#n/a", "nan", "\\n", "root"];

/// What an import did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ImportReport {
    /// The documents that were inserted or replaced.
    pub documents: u64,
    /// How many of those replaced a document with the same `_id`.
    pub replaced: u64,
    /// Messages for the user, such as skipped lines or a column that stayed text.
    pub notes: Vec<String>,
}

impl Import {
    /// Reads `source`, gzipped or not, into a collection in one transaction.
    ///
    /// # Errors
    ///
    /// [`Error::Import`] names the line of an invalid row. After any error nothing has changed.
    pub fn run(
        &self,
        db: &Database,
        collection: &str,
        source: impl Read + Send,
    ) -> Result<ImportReport> {
        self.validate()?;
        let transaction = db.begin()?;
        let mut job = ImportJob::new(self, db, collection);
        let result = job.write_documents(&transaction, source).and_then(|()| transaction.commit());
        job.into_report(result)
    }
}

/// As [`Import::run`], without the commit. `transaction` must not have written to `collection`.
pub(super) fn import_in_transaction(
    options: &Import,
    db: &Database,
    transaction: &Transaction<'_>,
    collection: &str,
    source: impl Read + Send,
) -> Result<ImportReport> {
    let mut job = ImportJob::new(options, db, collection);
    let result = job.write_documents(transaction, source);
    job.into_report(result)
}

struct ImportJob<'a> {
    /// Its field names are resolved once the input is open.
    options: Import,
    target: ImportTarget<'a>,
    is_bson: bool,
    /// The line of each `_id`, for the errors that occur when the indexes are built.
    id_lines: ValueSpool,
    /// The first line whose row has no `_id`. `id_lines` lacks the generated one.
    line_without_id: Option<u64>,
    report: ImportReport,
}

impl<'a> ImportJob<'a> {
    /// The caller must hold the write transaction, so that the snapshot is its initial state.
    fn new(options: &Import, db: &'a Database, collection: &'a str) -> Self {
        Self {
            options: options.clone(),
            target: ImportTarget {
                snapshot: db.snapshot(),
                collection,
                spill_directory: db.path(),
            },
            is_bson: false,
            id_lines: ValueSpool::new(db.path()),
            line_without_id: None,
            report: ImportReport::default(),
        }
    }

    fn write_documents(
        &mut self,
        transaction: &Transaction<'_>,
        source: impl Read + Send,
    ) -> Result<()> {
        let collection = self.target.collection;
        let definitions = CollectionDefinitions::from_document(&self.options.definitions)?;
        let index_fields = self.target.list_hierarchy_fields(&definitions.indexes);
        thread::scope(|scope| {
            let input = open_input(scope, source, &self.options)?;
            self.is_bson = input.format == Some(Format::Bson);
            let (options, notes) = (&mut self.options, &mut self.report.notes);
            let source = DocumentSource::open(input, options, &self.target, &index_fields, notes)?;
            create_collection(transaction, collection, options, definitions)?;
            if !options.upsert {
                let mut load = transaction.collection::<Document>(collection).load();
                self.convert_rows(source, &index_fields, &mut |_, row| {
                    load.push_raw(row.as_bytes())
                })?;
                return load.finish().map(drop);
            }
            let nullable_fields = list_nullable_fields(options, &source, &index_fields);
            let mut replaced_count = 0;
            self.convert_rows(source, &index_fields, &mut |line, row| {
                let is_replaced = upsert_row(transaction, collection, &nullable_fields, line, row)?;
                replaced_count += u64::from(is_replaced);
                Ok(())
            })?;
            self.report.replaced = replaced_count;
            Ok(())
        })
    }

    fn convert_rows(
        &mut self,
        source: DocumentSource<'_>,
        index_fields: &HierarchyIndexFields,
        store: DocumentSink<'_>,
    ) -> Result<()> {
        let Self { options, target, id_lines, line_without_id, report, .. } = self;
        let ImportReport { documents, notes, .. } = report;
        let table = source.as_table();
        let require_unless_columns = |mut fields: Vec<_>| {
            fields.retain(|field: &&str| !table.is_some_and(|table| table.has_column(field)));
            RequiredFields::new(fields)
        };
        let mut source_fields = require_unless_columns(options.list_source_fields());
        let mut indexed_fields = require_unless_columns(options.list_indexed_fields());
        let mut rollups: Vec<_> =
            options.rollups.iter().map(|field| RollupCheck::new(field)).collect();
        let mut store_row = |line, document: DocRef<'_>| {
            indexed_fields.observe_row(document);
            rollups.iter_mut().try_for_each(|check| check.observe_row(line, document))?;
            *documents += 1;
            match document.id() {
                Some(id) => id_lines.push(line, id)?,
                None => _ = line_without_id.get_or_insert(line),
            }
            store(line, document).map_err(|error| attach_line(line, error))
        };

        let mut mapper = FieldMapper::new(options, table.is_some());
        let mut pipeline = HierarchyPipeline::new(options, target, index_fields)?;
        source.read_documents(options, notes, &mut |line, document| {
            source_fields.observe_row(document);
            mapper.map_fields(line, document, &mut |line, document| {
                pipeline.push_row(line, document, &mut store_row)
            })
        })?;
        source_fields.check_all_seen()?;
        pipeline.finish(&mut store_row, notes)?;
        indexed_fields.check_all_seen()?;
        rollups.into_iter().try_for_each(RollupCheck::check_has_number)
    }

    fn into_report(mut self, result: Result<()>) -> Result<ImportReport> {
        let Err(error) = result else { return Ok(self.report) };
        Err(match self.locate_index_error(error)? {
            Error::Import { line: Some(number), detail } if self.is_bson => {
                make_input_error(format!("document {number}: {detail}"))
            }
            error => error,
        })
    }

    /// Adds the line of the responsible row, and a remedy, to an error that names an id.
    fn locate_index_error(&mut self, error: Error) -> Result<Error> {
        let has_parent_field = self.options.get_input_parent_field().is_some();
        let accepts_root = has_parent_field || self.options.get_closure_field().is_some();
        let (id, remedy) = match &error {
            Error::MissingParent { id, parent } => {
                let text = parent.as_str().map_or_else(|| parent.to_string(), str::to_lowercase);
                let remedy = if accepts_root && COMMON_ROOT_MARKERS.contains(&text.as_str()) {
                    format!(
                        "; if that value marks a root, pass --root {parent}, and if it is a node, \
                         --missing-parents create"
                    )
                } else if accepts_root || self.options.hierarchy_format.is_none() {
                    "; pass --missing-parents create to add it, or --missing-parents root to make \
                     its children roots"
                        .into()
                } else {
                    "; to make its children roots, pass --missing-parents root".into()
                };
                (&**id, remedy)
            }
            Error::Cycle(ids) if !ids.is_empty() => {
                let is_own_parent = accepts_root && ids.iter().all(|id| *id == ids[0]);
                let remedy = "; if a root is its own parent, pass --root self";
                (&ids[0], if is_own_parent { remedy.into() } else { String::new() })
            }
            Error::DuplicateKey { key, .. } => {
                match key.as_document().and_then(|key| key.get("_id")) {
                    Some(id) => (id, "; to replace documents, pass --upsert".into()),
                    None => return Ok(error),
                }
            }
            _ => return Ok(error),
        };
        Ok(match (self.find_lines(id)?.as_slice(), &error, self.line_without_id) {
            ([first, second, ..], Error::DuplicateKey { .. }, _) => {
                let remedy = "; if a node has several parents, pass --parents instead of --parent";
                let remedy = if has_parent_field { remedy } else { "" };
                make_line_error(*second, format!("{error}: line {first} has it too{remedy}"))
            }
            ([line, ..], ..) => make_line_error(*line, format!("{error}{remedy}")),
            ([], Error::MissingParent { parent, .. }, Some(line)) => make_line_error(
                line,
                format!(
                    "the row has no _id, and one like it refers to {parent}, which does not \
                     exist; if another field holds the ids, name it with --id"
                ),
            ),
            ([], ..) => error,
        })
    }

    /// The first two lines that have `id`.
    fn find_lines(&mut self, id: &Bson) -> Result<Vec<u64>> {
        let (id, mut lines) = (Value::from_bson(id)?, Vec::new());
        self.id_lines.replay(|line, other_id| {
            if lines.len() < 2 && other_id == id.as_ref() {
                lines.push(line);
            }
            Ok(())
        })?;
        Ok(lines)
    }
}

/// Adds `line` to an error that the row caused. Errors that name ids get theirs at the end.
fn attach_line(line: u64, error: Error) -> Error {
    match error {
        Error::DuplicateKey { ref index, .. } if index == PRIMARY_INDEX => error,
        Error::DuplicateKey { .. }
        | Error::InvalidDocument(_)
        | Error::InvalidArgument(_)
        | Error::LimitExceeded(_) => make_line_error(line, error.to_string()),
        _ => error,
    }
}

/// The fields of hierarchy indexes whose absence from a row means null: the columns of a table,
/// and the fields that options name. An index rejects a replacement that omits any other.
fn list_nullable_fields(
    options: &Import,
    source: &DocumentSource<'_>,
    index_fields: &HierarchyIndexFields,
) -> Vec<String> {
    let is_column = |field: &&str| source.as_table().is_some_and(|table| table.has_column(field));
    let named =
        [options.get_tree_field(), options.get_closure_field(), options.order_by.as_deref()];
    let fields = index_fields.iterate_all().filter(is_column).chain(named.into_iter().flatten());
    fields.map(str::to_owned).collect()
}

/// Returns whether `document` replaced another.
fn upsert_row(
    transaction: &Transaction<'_>,
    collection: &str,
    nullable_fields: &[String],
    line: u64,
    document: DocRef<'_>,
) -> Result<bool> {
    let id = document.id().ok_or_else(|| {
        make_line_error(line, "--upsert needs an _id in every row; name the field of ids with --id")
    })?;
    transaction.write(|writer| {
        let Some(row) = writer.source().row_of(collection, id)? else {
            return writer
                .statement(collection, |it| it.insert(document.as_bytes()).map(|_| false));
        };
        let mut bytes = std::borrow::Cow::from(document.as_bytes());
        for field in nullable_fields.iter().filter(|field| get_field(document, field).is_none()) {
            bytes = set_field(DocRef::stored(&bytes), field, ValueRef::NULL).into();
        }
        writer.statement(collection, |statement| statement.replace(row, &bytes).map(|_| true))
    })
}
