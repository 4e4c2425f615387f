//! cladedb: one collection with one tree index, for every row.

use std::path::Path;

use anyhow::{Context, Result};
use cladedb::bson::oid::ObjectId;
use cladedb::bson::{Document, doc};
use cladedb::index::DocBuilder;
use cladedb::{Database, Durability, Place, Snapshot, Tree, Value, ValueRef, WriteAccess};

use super::query;
use super::query::{Query, Reading};
use super::{Design, Peer, Schema};
use crate::datasets::taxonomy::{Node, size_of};
use crate::engines::embedded;
use crate::engines::embedded::hits;
use crate::workload::model::Op;

pub const COLLECTION: &str = "nodes";

pub const SCHEMA: Schema = Schema::new("cladedb", "tree", Design::TreeIndex, |dir, nodes, _| {
    Clade::load(dir, nodes, Variety::default())
})
.quick();

/// An odd multiplier, which permutes the `u128` values, and its inverse modulo 2^128.
const ID_MULTIPLIER: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
const ID_MULTIPLIER_INVERSE: u128 = 0x2896_9101_c228_2353_2f07_eb1a_988d_4a1d;
static PADDING: [u8; 1 << 14] = [b'x'; _];

/// The type of the ids, each of which is made from the model's number.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Ids {
    #[default]
    Integers,
    /// `ObjectId`s as one process makes them: a time, five bytes of its own and a counter.
    Objects,
    /// 32 hexadecimal digits, in a pseudorandom order.
    RandomStrings,
}

impl Ids {
    #[inline]
    fn value(self, id: u32) -> Value {
        match self {
            Self::Integers => (id as i32).into(),
            Self::Objects => {
                let [_, counter @ ..] = id.to_be_bytes();
                ObjectId::from_parts(1_700_000_000 + id / 1000, *b"clade", counter).into()
            }
            Self::RandomStrings => {
                format!("{:032x}", u128::from(id).wrapping_mul(ID_MULTIPLIER)).into()
            }
        }
    }

    #[inline]
    fn number(self, id: ValueRef) -> Option<u64> {
        match self {
            Self::Integers => id.as_i64()?.try_into().ok(),
            Self::Objects => Some(u64::from_be_bytes(*id.payload().last_chunk()?) & 0xff_ffff),
            Self::RandomStrings => {
                let permuted = u128::from_str_radix(id.as_str()?, 16).ok()?;
                permuted.wrapping_mul(ID_MULTIPLIER_INVERSE).try_into().ok()
            }
        }
    }
}

/// How the operations are put.
#[derive(Clone, Copy, Default)]
pub enum Interface {
    /// As calls on the tree's handle.
    #[default]
    Typed,
    /// As `doc!` filters and updates, with integer ids.
    Query,
}

/// What the wide run varies.
#[derive(Clone, Copy, Default)]
pub struct Variety {
    pub ids: Ids,
    /// Further bytes in each document.
    pub padding: usize,
    pub interface: Interface,
}

impl Variety {
    #[inline]
    fn fill(self, node: &Node, document: &mut DocBuilder) -> Result<()> {
        document.append("_id", self.ids.value(node.id).as_ref());
        match node.parent {
            0 => document.append("parent", ValueRef::NULL),
            parent => document.append("parent", self.ids.value(parent).as_ref()),
        }
        document.append_str("rank", node.rank);
        document.append_str("name", node.name);
        if self.padding > 0 {
            document.append_str("padding", str::from_utf8(&PADDING[..self.padding])?);
        }
        embedded::append_int(document, "size", size_of(node.id));
        Ok(())
    }
}

#[derive(Clone)]
pub struct Clade {
    db: Database,
    tree: Tree<Document>,
    variety: Variety,
    sync: bool,
}

impl Clade {
    pub fn load(dir: &Path, nodes: &[Node], variety: Variety) -> Result<Box<dyn Peer>> {
        let db = embedded::open(dir)?;
        let index = doc! { "key": { "parent": "tree" }, "rollup": ["size"] };
        embedded::load(&db, COLLECTION, &[index], nodes.iter(), |node, out| {
            variety.fill(node, out)
        })?;
        db.checkpoint()?;
        Ok(Self::on(db, variety))
    }

    pub fn open(dir: &Path, variety: Variety) -> Result<Box<dyn Peer>> {
        Ok(Self::on(embedded::open(dir)?, variety))
    }

    fn on(db: Database, variety: Variety) -> Box<dyn Peer> {
        let tree = db.collection(COLLECTION).tree("parent");
        Box::new(Self { db, tree, variety, sync: false })
    }

    #[inline]
    fn answer(&self, tree: &Tree<Document, &Snapshot>, op: Op) -> Result<u64> {
        if let Interface::Query = self.variety.interface {
            return answer_query(tree, op);
        }
        let ids = self.variety.ids;
        match op {
            Op::Get(id) => embedded::hit(
                tree.collection().get_raw(ids.value(id))?.context("no such document")?,
            ),
            Op::Children(id) => hits(tree.children_raw(ids.value(id))?),
            Op::Subtree(id) => hits(tree.subtree_raw(ids.value(id))?),
            Op::Ancestors(id) => hits(tree.ancestors_raw(ids.value(id))?),
            Op::IsAncestor(above, id) => {
                Ok(tree.is_ancestor(ids.value(above), ids.value(id))?.into())
            }
            Op::Lca(a, b) => {
                let common = tree.lowest_common_ancestor_raw(ids.value(a), ids.value(b))?;
                common
                    .and_then(|common| ids.number(common.get("_id")?))
                    .context("no common ancestor")
            }
            Op::Sum(id) => {
                let sum = tree.rollup(ids.value(id), "size")?.sum_as_i64();
                Ok(sum.context("the sum is no integer")? as u64)
            }
            Op::Insert(..) | Op::Move(..) => anyhow::bail!("{op:?} is no read"),
        }
    }

    #[inline]
    fn write<A: WriteAccess>(
        &self,
        tree: &Tree<Document, A>,
        op: Op,
        buffer: &mut Vec<u8>,
    ) -> Result<()> {
        let Variety { ids, interface, .. } = self.variety;
        match (op, interface) {
            (Op::Insert(id, parent), Interface::Typed) => {
                let document = embedded::encode(buffer, |out| {
                    self.variety.fill(&Node::leaf(id, parent), out)
                })?;
                tree.collection().insert_raw(document)?;
            }
            (Op::Move(id, to), Interface::Typed) => {
                tree.move_to(ids.value(id), Place::Under(ids.value(to)))?;
            }
            (Op::Insert(id, parent), Interface::Query) => {
                tree.collection().insert_one(query::leaf(id, parent))?;
            }
            (Op::Move(id, to), Interface::Query) => {
                let (filter, update) = query::reparent(id, to);
                tree.collection().update_one(filter, update)?;
            }
            _ => anyhow::bail!("{op:?} is no write"),
        }
        Ok(())
    }
}

fn answer_query(tree: &Tree<Document, &Snapshot>, op: Op) -> Result<u64> {
    let Query { filter, last_in_tree, projection, reading } = Query::new(op)?;
    let mut find = tree.collection().find(filter);
    if last_in_tree {
        find = find.sort(doc! { "$tree": -1 }).limit(1);
    }
    let Some(projection) = projection else {
        if let Reading::Size = reading {
            return hits(find.run_raw()?);
        }
        let number = |found: cladedb::DocRef| found.get(reading.field())?.as_i64();
        return find.run_raw()?.map(|found| reading.answer(number(found?))).sum();
    };
    let found = find.projection(projection).first()?.context("no such document")?;
    let sum = found.get_document(reading.field())?.get("sum");
    reading.answer(sum.and_then(|sum| sum.as_i64().or(sum.as_i32().map(i64::from))))
}

impl Peer for Clade {
    fn read(&mut self, ops: &[Op], answers: &mut Vec<u64>) -> Result<()> {
        let snapshot = self.db.snapshot();
        let tree = self.tree.with(&snapshot);
        ops.iter().try_for_each(|&op| self.answer(&tree, op).map(|answer| answers.push(answer)))
    }

    fn transact(&mut self, ops: &[Op], done: &mut dyn FnMut(u64)) -> Result<()> {
        let mut buffer = Vec::new();
        for &op in ops {
            if !op.writes() {
                done(self.answer(&self.tree.with(&self.db.snapshot()), op)?);
                continue;
            }
            if self.sync {
                let mut txn = self.db.begin()?;
                txn.set_durability(Durability::Sync);
                self.write(&self.tree.with(&txn), op, &mut buffer)?;
                txn.commit()?;
            } else {
                self.write(&self.tree, op, &mut buffer)?;
            }
            done(0);
        }
        Ok(())
    }

    fn set_sync(&mut self, sync: bool) -> Result<()> {
        self.sync = sync;
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<()> {
        Ok(self.db.checkpoint()?)
    }

    fn handle(&self) -> Result<Option<Box<dyn Peer>>> {
        Ok(Some(Box::new(self.clone())))
    }
}
