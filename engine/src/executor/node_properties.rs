//! Computes the `$meta` values of one query's results, and keeps what several of them share.

use std::cell::RefCell;

use cladedb_index::tree::{InheritanceCache, TreeIndex};
use cladedb_index::{Error, NodeProperty, Result, RowId, Value};

use super::subtree_items::SubtreeItemReader;
use crate::catalog::ExecutionContext;
use crate::planner::binder::BoundForest;

/// One entry for each distinct `$meta` that reads other nodes or another collection.
#[derive(Default)]
pub(super) struct NodePropertyCache<'a> {
    inherited: RefCell<Vec<InheritanceCache<'a>>>,
    items: RefCell<Vec<SubtreeItemReader<'a>>>,
}

impl<'a> NodePropertyCache<'a> {
    pub fn compute_property(
        &self,
        source: ExecutionContext<'a>,
        tree: BoundForest<'a>,
        row: RowId,
        property: &NodeProperty,
    ) -> Result<Value> {
        let get_nodes = || match tree.index.downcast_implementation::<TreeIndex>() {
            Some(index) => Ok(index.nodes(tree.context)),
            None => Err(Error::InvalidArgument(format!(
                "this $meta needs a tree index, and {:?} is none",
                tree.index.name
            ))),
        };
        match property {
            NodeProperty::Inherited(field) => {
                let mut caches = self.inherited.borrow_mut();
                let cache = match caches.iter().position(|cache| cache.get_field() == field) {
                    Some(index) => &mut caches[index],
                    None => caches.push_mut(InheritanceCache::new(get_nodes()?, field.clone())),
                };
                Ok(cache.find_inherited(row)?.map_or_else(Value::null, Value::from))
            }
            NodeProperty::Items(spec) => {
                let mut readers = self.items.borrow_mut();
                let reader = match readers.iter().position(|reader| reader.spec == **spec) {
                    Some(index) => &mut readers[index],
                    None => readers.push_mut(SubtreeItemReader::new(
                        source,
                        get_nodes()?,
                        (**spec).clone(),
                    )?),
                };
                reader.read_subtree(row)?.to_meta_value(spec.field.is_some())
            }
            _ => tree.forest.meta(tree.context, row, property),
        }
    }
}
