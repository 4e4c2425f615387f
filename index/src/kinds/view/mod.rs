//! Views: the rows that a map emits for each document, sorted by key as CouchDB sorts them.
//!
//! The map is a list of declarative rules or a Rust closure. A view never refuses a write. Where
//! the map fails on a document, the failure is stored in place of its rows, and queries report it
//! until the document or the map changes. So a view is a function of the documents alone, however
//! late it sees them.

mod collation;
mod emitter;
mod entry;
mod reduce;
mod rules;
mod scan;
mod selection;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use self::emitter::Map;
use self::entry::ENTRIES;
use crate::contract::change::Change;
use crate::contract::context::{ReadContext, WriteContext};
use crate::contract::definition::Definition;
use crate::contract::index::{Index, IndexKind};
use crate::document::borrowed::DocRef;
use crate::error::{Error, Result};
use crate::storage::{Layout, RowId};
use crate::support::bulk_loader::Loader;

pub use self::emitter::Emitter;
pub use self::reduce::{Grouping, Groups, Reduce};
pub use self::scan::{RawViewRow, RawViewRows};
pub use self::selection::Selection;

const KIND: &str = "view";

/// Whether the kind of this name makes views.
pub fn is_view_kind(kind: &str) -> bool {
    kind.strip_prefix(KIND).is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
}

/// The kind `view`, whose options are `emit` and `reduce`. The field in its key is only a label.
#[derive(Clone, Copy, Debug, Default)]
pub struct ViewKind;

impl IndexKind for ViewKind {
    fn name(&self) -> &str {
        KIND
    }

    fn version(&self) -> &str {
        "1"
    }

    fn open(&self, definition: &Definition<'_>) -> Result<Box<dyn Index>> {
        definition.allow_options(&["emit", "reduce"])?;
        let reduce = definition.document().get("reduce").map(|name| {
            name.as_str()
                .and_then(Reduce::named)
                .ok_or_else(|| definition.invalid(r#"reduce must be "count", "sum" or "stats""#))
        });
        let rules = rules::Rules::parse(definition)?;
        let map =
            Arc::new(move |document: DocRef<'_>, out: &mut Emitter| rules.emit(document, out));
        Ok(Box::new(ViewIndex { name: definition.name().into(), map, reduce: reduce.transpose()? }))
    }
}

/// A view whose map is Rust code. It is an index kind of its own, named `view:` and its name.
#[derive(Clone)]
pub struct MapView {
    kind: String,
    version: String,
    map: Arc<Map>,
    reduce: Option<Reduce>,
}

impl MapView {
    /// `map` must depend on nothing but its document. Change `version` whenever what it emits
    /// changes, and the view is rebuilt.
    pub fn new(
        name: &str,
        version: &str,
        map: impl Fn(DocRef<'_>, &mut Emitter) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let (kind, version) =
            (format!("{KIND}:{name}"), format!("{}:{version}", ViewKind.version()));
        Self { kind, version, map: Arc::new(map), reduce: None }
    }

    /// Gives the view a reduction. Nothing of it is stored, so it needs no new version.
    #[must_use]
    pub fn reduce(self, reduce: Reduce) -> Self {
        Self { reduce: Some(reduce), ..self }
    }

    /// The name of the view.
    pub fn view_name(&self) -> &str {
        &self.kind[KIND.len() + 1..]
    }
}

impl std::fmt::Debug for MapView {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("MapView").field("name", &self.view_name()).finish_non_exhaustive()
    }
}

impl IndexKind for MapView {
    fn name(&self) -> &str {
        &self.kind
    }

    fn version(&self) -> &str {
        &self.version
    }

    fn open(&self, definition: &Definition<'_>) -> Result<Box<dyn Index>> {
        definition.allow_options(&[])?;
        let (name, map) = (definition.name().into(), Arc::clone(&self.map));
        Ok(Box::new(ViewIndex { name, map, reduce: self.reduce }))
    }
}

/// One view.
pub struct ViewIndex {
    name: String,
    map: Arc<Map>,
    reduce: Option<Reduce>,
}

impl ViewIndex {
    /// The view's reduction, if it has one.
    pub fn reduce(&self) -> Option<Reduce> {
        self.reduce
    }

    /// The selected rows, in the order of their keys and then of their documents' ids.
    pub fn rows<'a>(
        &self,
        context: ReadContext<'a>,
        selection: &Selection,
    ) -> Result<RawViewRows<'a>> {
        self.check_complete(context)?;
        RawViewRows::new(context, selection)
    }

    /// The reduction of each group of the selected rows. `skip` and `limit` count groups.
    pub fn groups<'a>(
        &self,
        context: ReadContext<'a>,
        selection: &Selection,
        grouping: Grouping,
    ) -> Result<Groups<'a>> {
        let no_reduce = || Error::InvalidArgument(format!("view {:?} has no reduce", self.name));
        self.check_complete(context)?;
        Groups::new(context, selection, self.reduce.ok_or_else(no_reduce)?, grouping)
    }

    fn check_complete(&self, context: ReadContext<'_>) -> Result<()> {
        let entries = context.tree(ENTRIES);
        let mut failures = entries.range(&[], Some(&[entry::FAILURE + 1]), Default::default())?;
        let Some((_, stored)) = failures.next()? else { return Ok(()) };
        let failure = entry::StoredEntry::parse(stored).ok_or_else(entry::malformed)?;
        Err(Error::InvalidDocument(format!(
            "view {:?} cannot answer until document {} is changed, because its map fails: {}",
            self.name,
            failure.id,
            failure.value.as_str().unwrap_or_default()
        )))
    }

    fn loading(&self) -> impl FnMut(RowId, DocRef<'_>, &mut Loader) -> Result<()> {
        let mut emitter = Emitter::new();
        move |row, document, loader| {
            emitter.run(&*self.map, row, document);
            emitter.entries().for_each(|(key, value)| loader.push(key, value));
            Ok(())
        }
    }
}

impl Index for ViewIndex {
    fn tables(&self) -> Vec<Layout> {
        vec![Layout::Tree]
    }

    fn apply(&self, context: &mut WriteContext<'_>, change: &Change<'_>) -> Result<()> {
        let [old, new] = [change.old, change.new].map(|document| {
            let mut emitter = Emitter::new();
            if let Some(document) = document {
                emitter.run(&*self.map, change.row, document);
            }
            emitter
        });
        let mut old = old.entries().peekable();
        for (key, value) in new.entries() {
            while let Some((gone, _)) = old.next_if(|(old_key, _)| *old_key < key) {
                context.delete(ENTRIES, gone)?;
            }
            if old.next_if(|(old_key, _)| *old_key == key) != Some((key, value)) {
                context.put(ENTRIES, key, value)?;
            }
        }
        old.try_for_each(|(gone, _)| context.delete(ENTRIES, gone).map(drop))
    }

    fn build(&self, context: &mut WriteContext<'_>) -> Result<()> {
        Loader::load(context, ENTRIES, self.loading())
    }

    fn verify(&self, context: ReadContext<'_>, report: &mut dyn FnMut(String)) -> Result<()> {
        Loader::verify(context, ENTRIES, self.loading(), report)
    }
}
