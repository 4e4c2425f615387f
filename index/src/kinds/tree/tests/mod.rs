//! Tests of the tree index against a naive forest, mostly with tiny blocks so that it grows tall.

mod model;
mod random;
mod rules;

use bson::{Document, doc};

use super::definition::TreeIndex;
use super::reader::Nodes;
use crate::contract::definition::Definition;
use crate::testing::collection::MemoryCollection;

/// An empty collection whose tree index is on `parent`, with blocks of the given capacities.
fn collection(mut options: Document, capacities: Option<(usize, usize)>) -> MemoryCollection {
    options.insert("key", doc! { "parent": "tree" });
    let mut index = TreeIndex::parse(&Definition::new("tree", &options)).unwrap();
    if let Some(capacities) = capacities {
        (index.shape.leaf_capacity, index.shape.fan_out) = capacities;
    }
    MemoryCollection::new(Box::new(index))
}

fn nodes(collection: &MemoryCollection) -> Nodes<'_> {
    collection.index_as::<TreeIndex>().unwrap().nodes(collection.read())
}

#[track_caller]
fn assert_sound(collection: &MemoryCollection) {
    assert_eq!(collection.verify().unwrap(), Vec::<String>::new());
}
