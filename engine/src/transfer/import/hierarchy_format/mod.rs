//! Converts each encoding of a hierarchy into parent references.
//!
//! A converter derives a row's parent, and `node_writer` writes it into the document. A converter
//! that needs every row before it knows a parent spools the documents, and keeps in memory only a
//! fixed-size entry and an id for each.

mod ancestors;
mod children;
mod code;
mod converter;
mod indentation;
mod levels;
mod missing_parents;
mod nested_set;
mod node_writer;
mod parent_lists;
mod path;
mod segment_tree;

use cladedb_index::DocRef;

use self::ancestors::AncestorsConverter;
use self::children::ChildrenConverter;
use self::code::CodeConverter;
use self::converter::HierarchyConverter;
use self::indentation::IndentationConverter;
use self::levels::LevelSplitter;
use self::missing_parents::MissingParentResolver;
use self::nested_set::NestedSetConverter;
use self::node_writer::NodeWriter;
use self::parent_lists::ParentListMerger;
use self::path::PathSplitter;
use self::segment_tree::SegmentConverter;
use super::DocumentSink;
use super::options::{HierarchyFormat, Import};
use super::target::{HierarchyIndexFields, ImportTarget};
use super::value_spool::ValueSpool;
use crate::Result;

type BoxedConverter<'a> = Box<dyn HierarchyConverter + 'a>;

/// The converters that the options require, each feeding the next.
pub(super) struct HierarchyPipeline<'a>(Vec<BoxedConverter<'a>>);

impl<'a> HierarchyPipeline<'a> {
    pub fn new(
        options: &'a Import,
        target: &'a ImportTarget<'a>,
        index_fields: &'a HierarchyIndexFields,
    ) -> Result<Self> {
        let mut converters = Vec::from_iter(create_converter(options, target)?);
        if let Some(handling) = options.missing_parents {
            let resolver = MissingParentResolver::new(handling, options, target, index_fields)?;
            converters.push(Box::new(resolver));
        }
        Ok(Self(converters))
    }

    #[inline]
    pub fn push_row(
        &mut self,
        line: u64,
        document: DocRef<'_>,
        sink: DocumentSink<'_>,
    ) -> Result<()> {
        push_through(&mut self.0, line, document, sink)
    }

    pub fn finish(mut self, sink: DocumentSink<'_>, notes: &mut Vec<String>) -> Result<()> {
        while !self.0.is_empty() {
            let converter = self.0.remove(0);
            converter.finish(&mut |line, document| self.push_row(line, document, sink), notes)?;
        }
        Ok(())
    }
}

#[inline]
fn push_through(
    converters: &mut [BoxedConverter<'_>],
    line: u64,
    document: DocRef<'_>,
    sink: DocumentSink<'_>,
) -> Result<()> {
    let [first, rest @ ..] = converters else { return sink(line, document) };
    first.push_row(line, document, &mut |line, document| push_through(rest, line, document, sink))
}

fn create_converter<'a>(
    options: &'a Import,
    target: &'a ImportTarget<'a>,
) -> Result<Option<BoxedConverter<'a>>> {
    let writer = NodeWriter::from_options(options);
    let Some(format) = &options.hierarchy_format else {
        return Ok(options.is_outline().then(|| Box::new(IndentationConverter::new(writer)) as _));
    };
    let rows = ValueSpool::new(target.spill_directory);
    // `--id` has already renamed its field.
    let resolve =
        |field: &'a String| if field == options.get_id_field() { "_id" } else { field.as_str() };
    let separator = options.separator.as_deref();
    Ok(Some(match format {
        HierarchyFormat::Path(field) => {
            let splitter = PathSplitter::new(resolve(field), separator);
            Box::new(SegmentConverter::new(splitter, writer, rows, target)?)
        }
        HierarchyFormat::Levels(fields) => {
            let fields = fields.iter().map(resolve).collect();
            let splitter = LevelSplitter::new(fields, separator, options.empty_levels);
            Box::new(SegmentConverter::new(splitter, writer, rows, target)?)
        }
        HierarchyFormat::Code(field) => {
            Box::new(CodeConverter::new(resolve(field), writer, rows, target)?)
        }
        HierarchyFormat::Children(field) => Box::new(ChildrenConverter::new(field, writer, rows)),
        HierarchyFormat::Ancestors(field) => {
            Box::new(AncestorsConverter::new(field, separator, writer, rows, target))
        }
        HierarchyFormat::NestedSet(fields) => {
            let scope_field = options.scope.as_ref().map(resolve);
            Box::new(NestedSetConverter::new(
                fields.each_ref().map(resolve),
                scope_field,
                writer,
                rows,
            ))
        }
        HierarchyFormat::Parents(field) => Box::new(ParentListMerger::new(field, options, rows)),
    }))
}
