//! The `_id_` index, which every collection has: a tree from encoded `_id` to big-endian row, and
//! an array of shortcuts for dense integer ids.

mod dense_id_map;

use bson::doc;

use self::dense_id_map::DenseIdMap;
use crate::contract::change::Change;
use crate::contract::context::{ReadContext, WriteContext};
use crate::contract::index::Index;
use crate::contract::offer::{Offer, Request, Test};
use crate::document::borrowed::{DocRef, ValueRef};
use crate::document::owned::Value;
use crate::document::path::Path;
use crate::error::{Error, Result};
use crate::key;
use crate::storage::{Direction, Layout, RowId};
use crate::support::bounds::{Bounds, describe};
use crate::support::bulk_loader::Loader;
use crate::support::keyed::scan::Scan;
use crate::support::multikey_paths::MultikeyPaths;

/// How much is gathered at a time of entries that come in order.
const SORTED_BYTES: usize = 512 << 10;

/// The index on `_id`. Its first table is [`IndexTableIds::ids`](crate::IndexTableIds::ids).
#[derive(Clone, Copy, Debug, Default)]
pub struct PrimaryIndex;

impl PrimaryIndex {
    /// The name of the index.
    pub const NAME: &str = "_id_";

    /// The tree of ids, and their shortcuts.
    pub const TABLES: [Layout; 2] = [Layout::Tree, dense_id_map::LAYOUT];

    /// As [`build`](Index::build), from all the stored documents in any order.
    pub fn fill<'d>(
        context: &mut WriteContext<'_>,
        mut documents: impl Iterator<Item = (RowId, DocRef<'d>)>,
    ) -> Result<()> {
        let mut dense_ids = DenseIdMap::new(context.read().document_count()?);
        let first_other = documents
            .find(|(row, document)| !document.id().is_some_and(|id| dense_ids.add(id, *row)));
        // Shortcuts are in order already, so ids that all have one need no room for a sort.
        let budget = context.memory_budget();
        let mut loader =
            Loader::new(if first_other.is_none() { budget.min(SORTED_BYTES) } else { budget });
        for (id, row) in dense_ids.iter() {
            push(Value::from(id).as_ref(), row, &mut loader);
            if loader.is_full() {
                loader.write(context, 0)?;
            }
        }
        for (row, document) in first_other.into_iter().chain(documents) {
            dense_ids.add(document.stored_id()?, row);
            emit(row, document, &mut loader)?;
            if loader.is_full() {
                loader.write(context, 0)?;
            }
        }
        loader.write(context, 0)?;
        finish_build(context, dense_ids)
    }

    /// The error for a second document with this `_id`.
    pub fn duplicate(id: ValueRef<'_>) -> Error {
        match id.to_bson() {
            Ok(id) => Error::DuplicateKey {
                index: Self::NAME.into(),
                key: Box::new(doc! {"_id": id}.into()),
            },
            Err(error) => error,
        }
    }
}

impl Index for PrimaryIndex {
    fn tables(&self) -> Vec<Layout> {
        Self::TABLES.into()
    }

    fn enforces_constraint(&self) -> bool {
        true
    }

    fn admit(&self, context: ReadContext<'_>, change: &Change<'_>) -> Result<()> {
        if let (None, Some(new)) = (change.old, change.new)
            && context.row_of(new.stored_id()?)?.is_some()
        {
            return Err(Self::duplicate(new.stored_id()?));
        }
        Ok(())
    }

    fn apply(&self, context: &mut WriteContext<'_>, change: &Change<'_>) -> Result<()> {
        match (change.old, change.new) {
            (None, Some(new)) => {
                context.put(0, &key::of(new.stored_id()?), &change.row.to_be_bytes())?
            }
            (Some(old), None) => {
                dense_id_map::forget(context, old.stored_id()?)?;
                context.delete(0, &key::of(old.stored_id()?))?
            }
            _ => false,
        };
        Ok(())
    }

    fn build(&self, context: &mut WriteContext<'_>) -> Result<()> {
        let mut dense_ids = DenseIdMap::new(context.read().document_count()?);
        Loader::load(context, 0, |row, document, loader| {
            dense_ids.add(document.stored_id()?, row);
            emit(row, document, loader)
        })?;
        finish_build(context, dense_ids)
    }

    fn offers<'a>(
        &'a self,
        context: ReadContext<'a>,
        request: &Request<'_>,
    ) -> Result<Vec<Offer<'a>>> {
        let id = Path::id();
        let order = request.order().first().filter(|(path, _)| path.is_id());
        for (at, test) in request.tests_on(&id) {
            if let Test::Equals(value) = test {
                let offer = Offer::known(context.row_of(*value)?.into_iter().collect());
                let offer = offer.settles(at).sorted_by(request.order().len());
                return Ok(vec![offer.described(request, || format!("_id {test}"))]);
            }
        }

        let mut served = Vec::new();
        let mut shared: Option<Bounds> = None;
        for (at, test) in request.tests_on(&id) {
            if let Some(bounds) = Bounds::of(test, Direction::Ascending, MultikeyPaths::PLAIN) {
                served.push((at, bounds.is_exact));
                match &mut shared {
                    Some(earlier) => earlier.narrow(&bounds),
                    none => *none = Some(bounds),
                }
            }
        }
        if shared.is_none() && order.is_none() {
            return Ok(Vec::new());
        }
        let ranges = shared.unwrap_or_else(Bounds::everything).ranges;
        let direction = order.map_or(Direction::Ascending, |(_, direction)| *direction);
        let scan = Scan::new(context.tree(0), ranges).with_rows_in_values().toward(direction);
        // No two documents tie on `_id`, so the later fields of an order decide nothing.
        let offer = scan
            .serving(served.len(), order.map_or(0, |_| request.order().len()))
            .offer(request)?;
        let offer = served.iter().fold(offer, |offer, &(at, exact)| offer.serves(at, exact));
        let tests = served.iter().map(|(at, _)| (&id, &request.conditions()[*at].test));
        Ok(vec![offer.described(request, || describe(tests, direction))])
    }

    fn verify(&self, context: ReadContext<'_>, report: &mut dyn FnMut(String)) -> Result<()> {
        Loader::verify(context, 0, emit, report)?;
        dense_id_map::verify(context, report)
    }
}

fn finish_build(context: &mut WriteContext<'_>, dense_ids: DenseIdMap) -> Result<()> {
    refuse_duplicates(context.read())?;
    dense_ids.write(context)
}

/// Of documents that share an id, the tree has kept only one.
fn refuse_duplicates(context: ReadContext<'_>) -> Result<()> {
    if context.tree(0).len()? != context.document_count()? {
        for item in context.documents(0)? {
            let (row, document) = item?;
            if context.row_of(document.stored_id()?)? != Some(row) {
                return Err(PrimaryIndex::duplicate(document.stored_id()?));
            }
        }
    }
    Ok(())
}

fn emit(row: RowId, document: DocRef<'_>, loader: &mut Loader) -> Result<()> {
    document.stored_id().map(|id| push(id, row, loader))
}

#[inline(always)]
fn push(id: ValueRef<'_>, row: RowId, loader: &mut Loader) {
    loader.push(&key::of(id), &row.to_be_bytes());
}
