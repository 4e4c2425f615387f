//! Selects the reader of the input, and resolves the field names in the options against it.

use cladedb_index::{DocBuilder, DocRef};

use super::DocumentSink;
use super::bson_dump::read_bson;
use super::csv::TableSource;
use super::error::make_line_error;
use super::field_path::{format_rename_note, make_stored_name};
use super::input::{DecodedInput, InputStream};
use super::json_stream::read_json;
use super::options::Import;
use super::outline::read_outline;
use super::target::{HierarchyIndexFields, ImportTarget};
use super::value_spool::ValueSpool;
use crate::transfer::Format;
use crate::{Error, Result};

pub(super) enum DocumentSource<'a> {
    Table(Box<TableSource>),
    Stream(Format, InputStream<'a>),
    /// Parsed documents, and the names with a dot that are replaced in them.
    Spooled(Box<ValueSpool>, Vec<String>),
}

impl<'a> DocumentSource<'a> {
    /// Changes the field names in `options` to those of the documents that this source produces.
    pub fn open(
        DecodedInput { format, content }: DecodedInput<'a>,
        options: &mut Import,
        target: &ImportTarget<'_>,
        index_fields: &HierarchyIndexFields,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        reject_inapplicable_options(format, options)?;
        if let Some(format) = format.filter(|format| !format.is_table()) {
            return Self::Stream(format, content).resolve_dotted_names(options, target, notes);
        }
        let table = match format {
            Some(_) => TableSource::from_text(content, options, target, index_fields, notes),
            None => TableSource::from_spreadsheet(content, options, target, index_fields, notes),
        };
        Ok(Self::Table(Box::new(table?)))
    }

    /// An index reads a name with a dot as a path. Whether an option means a path or a field of that
    /// exact name is known only after the last row, so such input is spooled.
    fn resolve_dotted_names(
        self,
        options: &mut Import,
        target: &ImportTarget<'_>,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let mut unseen_names = options.list_indexed_fields();
        unseen_names.extend(options.get_input_parent_field().or(options.get_closure_field()));
        unseen_names.retain(|name| name.contains('.'));
        if unseen_names.is_empty() {
            return Ok(self);
        }
        let (mut spool, mut names) = (ValueSpool::new(target.spill_directory), Vec::new());
        self.read_documents(options, notes, &mut |line, document| {
            let seen = unseen_names.extract_if(.., |name| document.get(*name).is_some());
            names.extend(seen.map(str::to_owned));
            spool.push(line, document.into())
        })?;
        names.dedup();
        notes.extend(names.iter().map(|name| format_rename_note(name)));
        options.rename_fields(|field| {
            names.iter().any(|name| name == field).then(|| make_stored_name(field))
        });
        Ok(Self::Spooled(Box::new(spool), names))
    }

    pub fn as_table(&self) -> Option<&TableSource> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    pub fn read_documents(
        self,
        options: &Import,
        notes: &mut Vec<String>,
        sink: DocumentSink<'_>,
    ) -> Result<()> {
        match self {
            Self::Table(table) => table.read_documents(options, sink),
            Self::Stream(Format::Bson, content) => read_bson(content, sink),
            Self::Stream(Format::Outline, content) => read_outline(content, options, sink),
            Self::Stream(_, content) => read_json(content, options, notes, sink),
            Self::Spooled(mut spool, names) if names.is_empty() => spool.replay_documents(sink),
            Self::Spooled(mut spool, names) => spool.replay_documents(&mut |line, document| {
                sink(line, DocRef::stored(&replace_dots(line, document, &names)?))
            }),
        }
    }
}

fn replace_dots(line: u64, document: DocRef<'_>, names: &[String]) -> Result<Vec<u8>> {
    let mut builder = DocBuilder::new();
    for (name, value) in document.iter() {
        match names.iter().find(|dotted| dotted.as_bytes() == name) {
            None => builder.append(name, value),
            Some(name) => {
                let stored_name = make_stored_name(name);
                if document.get(&stored_name).is_some() {
                    let detail =
                        format!("{name:?} would be stored as {stored_name:?}, which exists");
                    return Err(make_line_error(line, detail));
                }
                builder.append(stored_name, value);
            }
        }
    }
    Ok(builder.finish())
}

fn reject_inapplicable_options(format: Option<Format>, options: &Import) -> Result<()> {
    let is_json = matches!(format, Some(Format::Json | Format::JsonLines | Format::NestedJson));
    let (option, required_format) = match options.find_table_option() {
        Some(option) if format.is_some_and(|format| !format.is_table()) => (option, "a table"),
        _ if options.rows.is_some() && !is_json => ("--rows", "JSON"),
        _ if options.sheet.is_some() && format.is_some() => ("--sheet", "a spreadsheet"),
        _ if options.is_outline() && format.is_none() => ("--format outline", "text"),
        _ => return Ok(()),
    };
    Err(Error::InvalidArgument(format!("{option} applies only if the input is {required_format}")))
}
