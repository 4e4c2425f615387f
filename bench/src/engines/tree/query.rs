//! The operations in cladedb's query language, for `doc!` and for the command line.

use anyhow::{Context, Result, bail};
use cladedb::bson::{Document, doc};

use crate::datasets::checksum::hit;
use crate::datasets::taxonomy::{Node, size_of};
use crate::workload::model::Op;

/// What each document that a query finds adds to its answer.
#[derive(Clone, Copy)]
pub enum Reading {
    Size,
    One,
    Id,
    /// The `sum` within the field.
    Rollup,
}

impl Reading {
    pub fn field(self) -> &'static str {
        match self {
            Self::Size => "size",
            Self::One | Self::Id => "_id",
            Self::Rollup => "total",
        }
    }

    /// `number` is what a document has in the field.
    #[inline]
    pub fn answer(self, number: Option<i64>) -> Result<u64> {
        let number = number.context("a document lacks the field that is read")?;
        Ok(match self {
            Self::Size => hit(number as u32),
            Self::One => 1,
            Self::Id | Self::Rollup => number as u64,
        })
    }
}

/// A read, as a `find`.
pub struct Query {
    pub filter: Document,
    /// Whether only the last match in depth-first order is wanted.
    pub last_in_tree: bool,
    pub projection: Option<Document>,
    pub reading: Reading,
}

impl Query {
    #[inline]
    pub fn new(op: Op) -> Result<Self> {
        let above = |id: u32| doc! { "_id": { "$ancestorOf": id as i32, "$minDepth": 0 } };
        let (filter, reading) = match op {
            Op::Get(id) => (doc! { "_id": id as i32 }, Reading::Size),
            Op::Children(id) => (doc! { "parent": id as i32 }, Reading::Size),
            Op::Subtree(id) => (doc! { "_id": { "$subtreeOf": id as i32 } }, Reading::Size),
            Op::Ancestors(id) => (doc! { "_id": { "$ancestorOf": id as i32 } }, Reading::Size),
            Op::IsAncestor(top, id) => {
                (doc! { "_id": { "$eq": id as i32, "$descendantOf": top as i32 } }, Reading::One)
            }
            Op::Lca(a, b) => (doc! { "$and": [above(a), above(b)] }, Reading::Id),
            Op::Sum(id) => (doc! { "_id": id as i32 }, Reading::Rollup),
            Op::Insert(..) | Op::Move(..) => bail!("{op:?} is no read"),
        };
        let rollup = || doc! { "total": { "$meta": "rollup", "field": "size" } };
        let projection = matches!(op, Op::Sum(_)).then(rollup);
        Ok(Self { filter, last_in_tree: matches!(op, Op::Lca(..)), projection, reading })
    }
}

pub fn document(node: &Node) -> Document {
    let (id, size) = (node.id as i32, size_of(node.id) as i32);
    doc! { "_id": id, "parent": node.parent as i32, "rank": node.rank, "name": node.name, "size": size }
}

pub fn leaf(id: u32, parent: u32) -> Document {
    document(&Node::leaf(id, parent))
}

/// The filter and the update of a move.
pub fn reparent(id: u32, to: u32) -> (Document, Document) {
    (doc! { "_id": id as i32 }, doc! { "$set": { "parent": to as i32 } })
}
