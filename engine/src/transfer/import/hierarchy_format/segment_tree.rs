//! Builds a tree from rows that each list the names from a root to themselves, and creates the
//! ancestors that have no row. A path of no segments, such as `/`, is the parent of all one-segment
//! paths if a row has it, and is never created.

use std::borrow::Cow;

use cladedb_index::{DocRef, Value};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::converter::{Fingerprint, FingerprintHasher, HierarchyConverter, IdBuffer, STORED_LINE};
use super::node_writer::{DerivedFields, NodeWriter};
use crate::Result;
use crate::transfer::format_excerpt;
use crate::transfer::import::DocumentSink;
use crate::transfer::import::error::make_line_error;
use crate::transfer::import::target::ImportTarget;
use crate::transfer::import::value_spool::ValueSpool;

/// Each created ancestor holds its whole path, so the work for a row is segments times bytes.
pub(super) const MAX_SEGMENTS: usize = 1000;
pub(super) const MAX_PATH_BYTES: usize = 64 << 10;

pub(super) type SegmentList<'d> = SmallVec<[Cow<'d, str>; 16]>;

/// The encoding of a row's segments.
pub(super) trait SegmentSplitter {
    /// The remedy for two rows with the same segments.
    const DUPLICATE_REMEDY: &'static str;

    /// Validates a row of the input, and returns its replacement if it needs one.
    fn prepare_row(&mut self, line: u64, document: DocRef<'_>) -> Result<Option<Vec<u8>>>;

    /// Validates the input after its last row.
    fn validate_input(&mut self) -> Result<()> {
        Ok(())
    }

    fn split_row<'d>(&self, line: u64, document: DocRef<'d>) -> Result<SegmentList<'d>>;

    /// The text of the path of the first `depth` segments, which is the default `_id`.
    fn format_path<'d>(
        &self,
        document: DocRef<'d>,
        segments: &SegmentList<'d>,
        depth: usize,
    ) -> Cow<'d, str>;

    /// The fields of the ancestor of `document` that has `depth` segments and the text `path`.
    fn create_ancestor(&self, document: DocRef<'_>, depth: usize, path: &Value) -> Vec<u8>;

    /// Called with the default `_id` of each node that uses it.
    fn register_default_id(&mut self, _line: u64, _id: &str) -> Result<()> {
        Ok(())
    }

    /// A field that the derived fields replace.
    fn get_omitted_field(&self) -> Option<&'static str> {
        None
    }
}

pub(super) struct SegmentConverter<'a, S> {
    resolver: SegmentResolver<'a, S>,
    rows: ValueSpool,
}

struct SegmentResolver<'a, S> {
    splitter: S,
    writer: NodeWriter<'a>,
    hasher: FingerprintHasher,
    /// The id offset and the line of each list of segments.
    nodes: HashMap<Fingerprint, (usize, u64)>,
    ids: IdBuffer,
    created_count: u64,
}

impl<'a, S: SegmentSplitter> SegmentConverter<'a, S> {
    pub fn new(
        splitter: S,
        writer: NodeWriter<'a>,
        rows: ValueSpool,
        target: &ImportTarget<'_>,
    ) -> Result<Self> {
        let (hasher, nodes, ids) = Default::default();
        let mut resolver =
            SegmentResolver { splitter, writer, hasher, nodes, ids, created_count: 0 };
        target.scan_documents(|document| {
            // A stored document without a valid path is not a candidate parent.
            resolver.add_node(STORED_LINE, document).ok();
            Ok(true)
        })?;
        Ok(Self { resolver, rows })
    }
}

impl<S: SegmentSplitter> SegmentResolver<'_, S> {
    fn add_node(&mut self, line: u64, document: DocRef<'_>) -> Result<()> {
        let segments = self.splitter.split_row(line, document)?;
        if segments.len() > MAX_SEGMENTS {
            return Err(make_line_error(
                line,
                format!("a path may have {MAX_SEGMENTS} segments at most"),
            ));
        }
        let path = self.splitter.format_path(document, &segments, segments.len());
        if path.len() > MAX_PATH_BYTES {
            return Err(make_line_error(
                line,
                format!("a path may have {MAX_PATH_BYTES} bytes at most"),
            ));
        }
        let id_offset = match document.id() {
            Some(id) => self.ids.add_id(id),
            None => self.ids.add_id(Value::from(&*path).as_ref()),
        };
        match self.nodes.insert(self.hasher.hash_item(&segments[..]), (id_offset, line)) {
            None if document.id().is_none() => self.splitter.register_default_id(line, &path),
            None | Some((_, STORED_LINE)) => Ok(()),
            Some((_, first_line)) => {
                let (path, remedy) = (format_excerpt(&path), S::DUPLICATE_REMEDY);
                Err(make_line_error(
                    line,
                    format!("line {first_line} has the path {path} too; {remedy}"),
                ))
            }
        }
    }

    /// Writes the missing ancestors of a row, and then the row.
    fn write_row(&mut self, line: u64, document: DocRef<'_>, sink: DocumentSink<'_>) -> Result<()> {
        let segments = self.splitter.split_row(line, document)?;
        let nearest = (0..segments.len()).rev().find_map(|depth| {
            Some((depth, self.nodes.get(&self.hasher.hash_item(&segments[..depth]))?.0))
        });
        let mut parent_offset = nearest.map(|(_, offset)| offset);
        for depth in nearest.map_or(0, |(depth, _)| depth) + 1..segments.len() {
            let path = self.splitter.format_path(document, &segments, depth);
            self.splitter.register_default_id(line, &path)?;
            let id = Value::from(&*path);
            let ancestor = self.splitter.create_ancestor(document, depth, &id);
            let name = &segments[depth - 1];
            self.write_node(line, DocRef::stored(&ancestor), (&id, name), parent_offset, sink)?;
            let id_offset = self.ids.add_id(id.as_ref());
            self.nodes.insert(self.hasher.hash_item(&segments[..depth]), (id_offset, line));
            parent_offset = Some(id_offset);
            self.created_count += 1;
        }
        let path = self.splitter.format_path(document, &segments, segments.len());
        let name = segments.last().unwrap_or(&path);
        self.write_node(line, document, (&Value::from(&*path), name), parent_offset, sink)
    }

    fn write_node(
        &mut self,
        line: u64,
        document: DocRef<'_>,
        (id, name): (&Value, &str),
        parent_offset: Option<usize>,
        sink: DocumentSink<'_>,
    ) -> Result<()> {
        let derived = DerivedFields {
            id: Some(id.as_ref()),
            parent: parent_offset.and_then(|offset| self.ids.get_id(offset)),
            position: None,
            name: Some(name),
            omitted_field: self.splitter.get_omitted_field(),
        };
        self.writer.write_node(line, document, derived, sink)
    }
}

impl<S: SegmentSplitter> HierarchyConverter for SegmentConverter<'_, S> {
    fn push_row(&mut self, line: u64, document: DocRef<'_>, _: DocumentSink<'_>) -> Result<()> {
        let replacement = self.resolver.splitter.prepare_row(line, document)?;
        let document = replacement.as_deref().map_or(document, DocRef::stored);
        self.resolver.add_node(line, document)?;
        self.rows.push(line, document.into())
    }

    fn finish(mut self: Box<Self>, sink: DocumentSink<'_>, notes: &mut Vec<String>) -> Result<()> {
        self.resolver.splitter.validate_input()?;
        self.rows.replay_documents(&mut |line, row| self.resolver.write_row(line, row, sink))?;
        if let count @ 1.. = self.resolver.created_count {
            notes.push(format!("ancestors created because they had no row: {count}"));
        }
        Ok(())
    }
}
