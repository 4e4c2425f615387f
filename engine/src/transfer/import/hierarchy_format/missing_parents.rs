//! Creates the parents that are neither in the input nor stored, or removes the references to them.

use cladedb_index::{DocBuilder, DocRef, Value, ValueRef};
use foldhash::HashSet;

use super::converter::{
    Fingerprint, FingerprintHasher, HierarchyConverter, iterate_links, require_id,
};
use crate::transfer::import::DocumentSink;
use crate::transfer::import::field_path::{get_field, set_field};
use crate::transfer::import::options::{Import, MissingParents};
use crate::transfer::import::target::{HierarchyIndexFields, ImportTarget};
use crate::transfer::import::value_spool::ValueSpool;
use crate::{Error, Result};

pub(super) struct MissingParentResolver<'a> {
    handling: MissingParents,
    field: &'a str,
    target: &'a ImportTarget<'a>,
    hasher: FingerprintHasher,
    known_ids: HashSet<Fingerprint>,
    rows: ValueSpool,
}

impl<'a> MissingParentResolver<'a> {
    /// Without `--parent` or `--parents`, the field is that of the collection's only hierarchy.
    pub fn new(
        handling: MissingParents,
        options: &'a Import,
        target: &'a ImportTarget<'a>,
        index_fields: &'a HierarchyIndexFields,
    ) -> Result<Self> {
        let mut links = index_fields.tree_links.iter().chain(&index_fields.closure_links);
        let only_link = links.next().filter(|first| links.all(|other| other == *first));
        let field = options.get_tree_field().or(options.get_closure_field());
        let field = field.or(only_link.map(String::as_str)).ok_or_else(|| {
            Error::InvalidArgument("--missing-parents requires --parent or --parents".into())
        })?;
        let (hasher, known_ids) = Default::default();
        Ok(Self {
            handling,
            field,
            target,
            hasher,
            known_ids,
            rows: ValueSpool::new(target.spill_directory),
        })
    }
}

impl HierarchyConverter for MissingParentResolver<'_> {
    fn push_row(&mut self, line: u64, document: DocRef<'_>, _: DocumentSink<'_>) -> Result<()> {
        self.known_ids.insert(self.hasher.hash_id(require_id(line, document)?));
        self.rows.push(line, document.into())
    }

    fn finish(self: Box<Self>, sink: DocumentSink<'_>, notes: &mut Vec<String>) -> Result<()> {
        let Self { handling, field, target, hasher, mut known_ids, mut rows } = *self;
        let (mut missing_count, mut first_missing) = (0_u64, None);
        rows.replay_documents(&mut |line, document| {
            let value = get_field(document, field);
            let (mut retained, mut is_modified) = (DocBuilder::new_array(), false);
            for parent in iterate_links(value) {
                let fingerprint = hasher.hash_id(parent);
                if known_ids.contains(&fingerprint) || target.contains_id(parent)? {
                    retained.push(parent);
                    continue;
                }
                missing_count += 1;
                first_missing.get_or_insert_with(|| Value::from(parent));
                if handling == MissingParents::Root {
                    is_modified = true;
                } else {
                    known_ids.insert(fingerprint);
                    let root = set_field(DocRef::EMPTY, "_id", parent);
                    sink(
                        line,
                        DocRef::stored(&set_field(DocRef::stored(&root), field, ValueRef::NULL)),
                    )?;
                }
            }
            if !is_modified {
                return sink(line, document);
            }
            let is_array = value.is_some_and(ValueRef::is_array);
            let value = if is_array { retained.finish_value() } else { Value::null() };
            sink(line, DocRef::stored(&set_field(document, field, value.as_ref())))
        })?;
        let action = match handling {
            MissingParents::Create => "parents created because they had no row",
            MissingParents::Root => "references to missing parents removed",
        };
        notes.extend(
            first_missing.map(|id| format!("{action}: {missing_count}; the first is {id}")),
        );
        Ok(())
    }
}
