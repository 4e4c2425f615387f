//! The tree index: `{"key": {"parent": "tree"}}`.
//!
//! It keeps the forest's Euler tour, the sequence in which a depth-first walk enters and leaves the
//! nodes, in a balanced tree of blocks. A subtree is one stretch of the tour, so listing it is a
//! scan, counting or summing it reads a few summaries, and moving it is a cut and a splice.
//!
//! Siblings are in the order of their `orderBy` fields and then their `_id`, so the tour is a pure
//! function of the documents. `layout` gives the records, `tour`, `kin` and `walk` read them,
//! `editor` and `splice` change them, and `maintain` decides what a write means for them.

mod access_path;
mod ancestry;
mod auxiliary_tables;
mod build;
mod definition;
mod dirty_blocks;
mod editor;
mod euler_tour;
mod inheritance;
mod item_totals;
mod layout;
mod maintain;
mod name_search;
mod order;
mod paging;
mod preorder;
mod reader;
mod sibling_range;
mod siblings;
mod sorted_children;
mod splice;
mod summary;
#[cfg(test)]
mod tests;
mod unresolved_parents;
mod verify;
mod walk;

use self::build::ForestLayout;
use crate::contract::change::{Change, FollowUp};
use crate::contract::context::{ReadContext, WriteContext};
use crate::contract::definition::Definition;
use crate::contract::hierarchy::Hierarchy;
use crate::contract::index::{Clustering, Index, IndexKind};
use crate::contract::offer::{Offer, Request};
use crate::document::borrowed::DocRef;
use crate::error::Result;
use crate::storage::Layout;

pub use self::definition::{OnDelete, TreeIndex};
pub use self::inheritance::InheritanceCache;
pub use self::item_totals::{ItemAccumulator, ItemTotals};
pub use self::layout::MAX_ROLLUP_FIELDS;
pub use self::order::{SiblingOrder, SortValues};
pub use self::reader::Nodes;
pub use self::walk::{Step, Walk};
pub use crate::contract::rollup::Rollup;

/// The kind `tree`.
#[derive(Clone, Copy, Debug, Default)]
pub struct TreeKind;

impl IndexKind for TreeKind {
    fn name(&self) -> &str {
        "tree"
    }

    fn version(&self) -> &str {
        "1"
    }

    fn open(&self, definition: &Definition<'_>) -> Result<Box<dyn Index>> {
        Ok(Box::new(TreeIndex::parse(definition)?))
    }

    fn validate_declaration(&self, definition: &Definition<'_>) -> Result<()> {
        let Ok(order_by) = definition.document().get_str("orderBy") else { return Ok(()) };
        let without_suffix =
            || [" asc", " desc", " ASC", " DESC"].iter().find_map(|it| order_by.strip_suffix(it));
        match order_by.strip_prefix(['-', '+']).or_else(without_suffix) {
            Some(field) => Err(definition.invalid(format!(
                "orderBy takes a direction only in a sort document, as in \"orderBy\": \
                 {{{field:?}: -1}}"
            ))),
            None => Ok(()),
        }
    }
}

impl Index for TreeIndex {
    fn tables(&self) -> Vec<Layout> {
        let mut tables = self.shape.tables();
        tables.extend(auxiliary_tables::list_tables(self).map(|_| Layout::Tree));
        tables
    }

    fn enforces_constraint(&self) -> bool {
        true
    }

    fn admit(&self, context: ReadContext<'_>, change: &Change<'_>) -> Result<()> {
        maintain::admit(self, context, change)
    }

    fn apply(&self, context: &mut WriteContext<'_>, change: &Change<'_>) -> Result<()> {
        maintain::apply(self, context, change)
    }

    fn build(&self, context: &mut WriteContext<'_>) -> Result<()> {
        build::build(self, &ForestLayout::read(self, context.read())?, context)
    }

    fn follow_ups(&self, context: ReadContext<'_>) -> Result<Vec<FollowUp>> {
        unresolved_parents::follow_ups(self, context)
    }

    fn finish(&self, context: &mut WriteContext<'_>) -> Result<()> {
        unresolved_parents::finish(self, context)
    }

    fn offers<'a>(
        &'a self,
        context: ReadContext<'a>,
        request: &Request<'_>,
    ) -> Result<Vec<Offer<'a>>> {
        match sorted_children::make_offer(self, context, request)? {
            Some(offer) => Ok(vec![offer]),
            None => access_path::offers(self, context, request),
        }
    }

    fn verify(&self, context: ReadContext<'_>, report: &mut dyn FnMut(String)) -> Result<()> {
        verify::verify(self, context, report)
    }

    fn cluster(&self, documents: &[DocRef<'_>]) -> Option<Clustering<'_>> {
        let (outline, order) = ForestLayout::clustered(self, documents).ok()?;
        Some(
            Clustering::new(order).with_build(move |context| build::build(self, &outline, context)),
        )
    }

    fn hierarchy(&self) -> Option<&dyn Hierarchy> {
        Some(self)
    }
}
