//! Ancestor ids, root first, in an array or a string.
//!
//! Only the last id is needed. The one before it is checked against the parent's own list, because
//! lists in the opposite order would otherwise make every node a child of its root. A string does
//! not preserve the types of its ids, so such rows are deferred until every id is known.

use std::borrow::Cow;

use cladedb_index::{DocRef, Value, ValueRef};
use foldhash::HashMap;

use super::converter::{
    Fingerprint, FingerprintHasher, HierarchyConverter, IdBuffer, iterate_array, require_id,
};
use super::node_writer::{DerivedFields, NodeWriter};
use crate::Result;
use crate::transfer::cell_text::get_uuid;
use crate::transfer::format_excerpt;
use crate::transfer::import::DocumentSink;
use crate::transfer::import::error::make_line_error;
use crate::transfer::import::field_path::get_field;
use crate::transfer::import::target::ImportTarget;
use crate::transfer::import::value_spool::ValueSpool;

pub(super) struct AncestorsConverter<'a> {
    field: &'a str,
    separator: &'a str,
    target: &'a ImportTarget<'a>,
    linker: AncestorLinker<'a>,
    ids: ValueSpool,
    deferred_rows: ValueSpool,
    has_deferred_rows: bool,
}

struct AncestorLinker<'a> {
    writer: NodeWriter<'a>,
    hasher: FingerprintHasher,
    /// The hash of each node's parent, and the line that first stated it.
    parents: HashMap<Fingerprint, (Option<u64>, u64)>,
}

/// Maps the text of each id to the id.
#[derive(Default)]
struct IdDictionary {
    hasher: FingerprintHasher,
    /// `None` if different ids have the same text.
    offsets: HashMap<Fingerprint, Option<usize>>,
    ids: IdBuffer,
}

impl<'a> AncestorsConverter<'a> {
    pub fn new(
        field: &'a str,
        separator: Option<&'a str>,
        writer: NodeWriter<'a>,
        deferred_rows: ValueSpool,
        target: &'a ImportTarget<'a>,
    ) -> Self {
        let (hasher, parents) = Default::default();
        Self {
            field,
            separator: separator.unwrap_or(","),
            target,
            linker: AncestorLinker { writer, hasher, parents },
            ids: ValueSpool::new(target.spill_directory),
            deferred_rows,
            has_deferred_rows: false,
        }
    }
}

impl HierarchyConverter for AncestorsConverter<'_> {
    fn push_row(&mut self, line: u64, document: DocRef<'_>, sink: DocumentSink<'_>) -> Result<()> {
        self.ids.push(line, require_id(line, document)?)?;
        if get_field(document, self.field).and_then(ValueRef::as_str).is_some() {
            self.has_deferred_rows = true;
            return self.deferred_rows.push(line, document.into());
        }
        let (mut grandparent, mut parent) = (None, None);
        for ancestor in iterate_array(line, document, self.field)? {
            let id = ancestor.as_document().and_then(DocRef::id).unwrap_or(ancestor);
            (grandparent, parent) = (parent, Some(id));
        }
        self.linker.link_row(line, document, [parent, grandparent], sink)
    }

    fn finish(mut self: Box<Self>, sink: DocumentSink<'_>, _: &mut Vec<String>) -> Result<()> {
        if !self.has_deferred_rows {
            return Ok(());
        }
        let mut dictionary = IdDictionary::default();
        self.target
            .scan_documents(|document| dictionary.add_id(document.stored_id()?).map(|()| true))?;
        self.ids.replay(|_, id| dictionary.add_id(id))?;
        self.deferred_rows.replay_documents(&mut |line, document| {
            let text =
                get_field(document, self.field).and_then(ValueRef::as_str).unwrap_or_default();
            let mut segments = text.rsplit(self.separator).filter(|text| !text.trim().is_empty());
            let mut resolve_next =
                || segments.next().map(|text| dictionary.resolve_id(line, text)).transpose();
            let ancestors = [resolve_next()?, resolve_next()?];
            let ancestors = ancestors.each_ref().map(|id| id.as_ref().map(Value::as_ref));
            self.linker.link_row(line, document, ancestors, sink)
        })
    }
}

impl AncestorLinker<'_> {
    fn link_row(
        &mut self,
        line: u64,
        document: DocRef<'_>,
        [parent, grandparent]: [Option<ValueRef<'_>>; 2],
        sink: DocumentSink<'_>,
    ) -> Result<()> {
        self.record_parent(line, require_id(line, document)?, parent)?;
        if let Some(parent) = parent {
            self.record_parent(line, parent, grandparent)?;
        }
        self.writer.write_node(line, document, DerivedFields { parent, ..Default::default() }, sink)
    }

    fn record_parent(
        &mut self,
        line: u64,
        node: ValueRef<'_>,
        parent: Option<ValueRef<'_>>,
    ) -> Result<()> {
        let parent = parent.map(|parent| self.hasher.hash_id(parent)[0]);
        let (first_parent, first_line) =
            *self.parents.entry(self.hasher.hash_id(node)).or_insert((parent, line));
        if first_parent == parent {
            return Ok(());
        }
        let rule = "each list must run from the root to the node's parent";
        Err(make_line_error(
            line,
            format!("line {first_line} gives {node} other ancestors; {rule}"),
        ))
    }
}

impl IdDictionary {
    /// Uses the text that `{"$meta": "path"}` has for `id`.
    fn add_id(&mut self, id: ValueRef<'_>) -> Result<()> {
        let text: Cow<'_, str> = match (id.as_str(), id.as_object_id(), get_uuid(id)) {
            (Some(text), ..) => text.into(),
            (_, Some(id), _) => id.to_hex().into(),
            (.., Some(uuid)) => uuid.to_string().into(),
            _ => id.to_bson()?.to_string().into(),
        };
        let entry = self.offsets.entry(self.hasher.hash_item(&*text));
        let offset = entry.or_insert_with(|| Some(self.ids.add_id(id)));
        *offset = offset.filter(|&offset| self.ids.get_id(offset) == Some(id));
        Ok(())
    }

    /// Text that matches no id stays text, and is reported as a missing parent.
    fn resolve_id(&self, line: u64, text: &str) -> Result<Value> {
        let find = |text: &str| self.offsets.get(&self.hasher.hash_item(text));
        let Some(offset) = find(text).or_else(|| find(text.trim())) else {
            return Ok(text.trim().into());
        };
        offset.and_then(|offset| self.ids.get_id(offset)).map(Value::from).ok_or_else(|| {
            let detail = "matches ids of several types; list the ancestors in an array";
            make_line_error(line, format!("the ancestor {} {detail}", format_excerpt(text)))
        })
    }
}
