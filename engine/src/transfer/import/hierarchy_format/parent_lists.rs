//! Several parents. Removes root markers, and merges the rows of an edge list that have one id.

use std::collections::hash_map::Entry;

use cladedb_index::{DocBuilder, DocRef, Value, ValueRef};
use foldhash::HashMap;

use super::converter::{
    Fingerprint, FingerprintHasher, HierarchyConverter, IdBuffer, iterate_links, require_id,
};
use crate::Result;
use crate::transfer::import::DocumentSink;
use crate::transfer::import::error::make_line_error;
use crate::transfer::import::field_mapper::RootMarkers;
use crate::transfer::import::field_path::{get_field, set_field};
use crate::transfer::import::options::Import;
use crate::transfer::import::value_spool::ValueSpool;

pub(super) struct ParentListMerger<'a> {
    field: &'a str,
    separator: Option<&'a str>,
    root_markers: RootMarkers,
    hasher: FingerprintHasher,
    /// The line of the first row of each id, and the hash of its other fields.
    first_rows: HashMap<Fingerprint, (u64, u64)>,
    /// The offsets of the parent values in the later rows of each id.
    later_parents: HashMap<Fingerprint, Vec<usize>>,
    parent_values: IdBuffer,
    rows: ValueSpool,
}

impl<'a> ParentListMerger<'a> {
    pub fn new(field: &'a str, options: &'a Import, rows: ValueSpool) -> Self {
        let (separator, root_markers) =
            (options.separator.as_deref(), RootMarkers::from_options(options));
        let (hasher, first_rows, later_parents, parent_values) = Default::default();
        Self {
            field,
            separator,
            root_markers,
            hasher,
            first_rows,
            later_parents,
            parent_values,
            rows,
        }
    }
}

impl HierarchyConverter for ParentListMerger<'_> {
    fn push_row(&mut self, line: u64, document: DocRef<'_>, _: DocumentSink<'_>) -> Result<()> {
        let id = require_id(line, document)?;
        let fingerprint = self.hasher.hash_id(id);
        let without_parents = set_field(document, self.field, ValueRef::NULL);
        let other_fields =
            DocRef::stored(&without_parents).iter().filter(|(_, value)| !value.is_null());
        let fields_hash = other_fields.fold(0, |hash: u64, (name, value)| {
            hash.wrapping_add(self.hasher.hash_item((name, value.payload()))[0])
        });
        match self.first_rows.entry(fingerprint) {
            Entry::Vacant(entry) => {
                entry.insert((line, fields_hash));
                self.rows.push(line, document.into())
            }
            Entry::Occupied(entry) if entry.get().1 == fields_hash => {
                let offset =
                    get_field(document, self.field).map(|value| self.parent_values.add_id(value));
                self.later_parents.entry(fingerprint).or_default().extend(offset);
                Ok(())
            }
            Entry::Occupied(entry) => {
                let detail = format!(
                    "line {} has the id {id} too, and differs in a field other than {:?}; to keep a \
                     document for each edge, import without --id and --parents, and add a closure \
                     index with the option \"node\"",
                    entry.get().0,
                    self.field
                );
                Err(make_line_error(line, detail))
            }
        }
    }

    fn finish(mut self: Box<Self>, sink: DocumentSink<'_>, _: &mut Vec<String>) -> Result<()> {
        self.first_rows = HashMap::default();
        self.rows.replay_documents(&mut |line, document| {
            let (id, value) = (require_id(line, document)?, get_field(document, self.field));
            let offsets = self.later_parents.get(&self.hasher.hash_id(id));
            let later_values =
                offsets.into_iter().flatten().map(|&offset| self.parent_values.get_id(offset));
            let mut parents: Vec<Value> = Vec::new();
            let mut is_modified = offsets.is_some();
            for value in [value].into_iter().chain(later_values) {
                match (value.and_then(ValueRef::as_str), self.separator) {
                    (Some(text), Some(separator)) => {
                        parents.extend(text.split(separator).map(|parent| parent.trim().into()));
                        is_modified = true;
                    }
                    _ => parents.extend(iterate_links(value).map(Value::from)),
                }
            }
            let parent_count = parents.len();
            parents.retain(|parent| !self.root_markers.contains(parent.as_ref(), Some(id)));
            if !is_modified && parents.len() == parent_count {
                return sink(line, document);
            }
            let mut array = DocBuilder::new_array();
            parents.iter().for_each(|parent| array.push(parent.as_ref()));
            sink(
                line,
                DocRef::stored(&set_field(document, self.field, array.finish_value().as_ref())),
            )
        })
    }
}
