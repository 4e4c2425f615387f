//! redb and fjall: id to document, and a (parent, child) index, so that their writes match those
//! of an adjacency list on LMDB.

use std::ops::Bound;
use std::path::Path;

use anyhow::{Context, Result, bail};
use fjall::config::{CompressionPolicy, HashRatioPolicy, PinningPolicy};
use redb::{ReadableDatabase, TableDefinition};

use super::document;
use super::document::encode;
use super::{Design, Peer, Schema};
use crate::datasets::taxonomy::{Node, edge, sorted_edges};
use crate::workload::model::Op;

pub const SCHEMAS: &[Schema] = &[
    Schema::new("redb", "adj", Design::KeyValue, |dir, nodes, _| Redb::load(dir, nodes)).quick(),
    Schema::new("fjall", "adj", Design::KeyValue, |dir, nodes, _| Fjall::load(dir, nodes)).quick(),
];

const CACHE_BYTES: u64 = 4 << 30;
const DOCUMENTS: TableDefinition<u32, &[u8]> = TableDefinition::new("documents");
const CHILDREN: TableDefinition<u64, ()> = TableDefinition::new("children");

fn got(op: Op) -> Result<u32> {
    let Op::Get(id) = op else { bail!("a key-value peer cannot read {op:?}") };
    Ok(id)
}

fn inserted(op: Op) -> Result<Node> {
    let Op::Insert(id, parent) = op else { bail!("a key-value peer cannot commit {op:?}") };
    Ok(Node::leaf(id, parent))
}

struct Redb {
    db: redb::Database,
    durability: redb::Durability,
}

impl Redb {
    fn load(dir: &Path, nodes: &[Node]) -> Result<Box<dyn Peer>> {
        let db =
            redb::Builder::new().set_cache_size(CACHE_BYTES as usize).create(dir.join("db"))?;
        let (txn, mut buffer) = (db.begin_write()?, Vec::new());
        {
            let mut documents = txn.open_table(DOCUMENTS)?;
            let mut end = documents.upper_bound_mut(Bound::<u32>::Unbounded)?;
            for node in nodes {
                end.insert_before(node.id, encode(&[], node, &mut buffer))?;
            }
            end.close()?;
            let mut children = txn.open_table(CHILDREN)?;
            let mut end = children.upper_bound_mut(Bound::<u64>::Unbounded)?;
            for (edge, _) in sorted_edges(nodes) {
                end.insert_before(edge, ())?;
            }
            end.close()?;
        }
        txn.commit()?;
        Ok(Box::new(Self { db, durability: redb::Durability::None }))
    }
}

impl Peer for Redb {
    fn read(&mut self, ops: &[Op], answers: &mut Vec<u64>) -> Result<()> {
        let documents = self.db.begin_read()?.open_table(DOCUMENTS)?;
        for &op in ops {
            let found = documents.get_owned(got(op)?)?.context("a document is missing")?;
            answers.push(document::hit(found.value()));
        }
        Ok(())
    }

    fn transact(&mut self, ops: &[Op], done: &mut dyn FnMut(u64)) -> Result<()> {
        let mut buffer = Vec::new();
        for &op in ops {
            let (node, mut txn) = (inserted(op)?, self.db.begin_write()?);
            txn.set_durability(self.durability)?;
            txn.open_table(DOCUMENTS)?.insert(node.id, encode(&[], &node, &mut buffer))?;
            txn.open_table(CHILDREN)?.insert(edge(node.parent, node.id), ())?;
            txn.commit()?;
            done(0);
        }
        Ok(())
    }

    /// Without a sync, redb promises less than the others: its commits do not survive a kill.
    fn set_sync(&mut self, sync: bool) -> Result<()> {
        self.durability = if sync { redb::Durability::Immediate } else { redb::Durability::None };
        Ok(())
    }

    /// A durable commit, which is the default, writes out the earlier ones.
    fn checkpoint(&mut self) -> Result<()> {
        Ok(self.db.begin_write()?.commit()?)
    }
}

#[derive(Clone)]
struct Fjall {
    db: fjall::Database,
    documents: fjall::Keyspace,
    children: fjall::Keyspace,
    mode: fjall::PersistMode,
}

impl Fjall {
    fn load(dir: &Path, nodes: &[Node]) -> Result<Box<dyn Peer>> {
        let db = fjall::Database::builder(dir).cache_size(CACHE_BYTES).open()?;
        let options = || {
            fjall::KeyspaceCreateOptions::default()
                .expect_point_read_hits(true)
                .data_block_compression_policy(CompressionPolicy::disabled())
                .data_block_hash_ratio_policy(HashRatioPolicy::all(1.33))
                .index_block_pinning_policy(PinningPolicy::all(true))
                .filter_block_pinning_policy(PinningPolicy::all(true))
        };
        let documents = db.keyspace("documents", options)?;
        let children = db.keyspace("children", options)?;
        let (mut ingestion, mut buffer) = (documents.start_ingestion()?, Vec::new());
        for node in nodes {
            ingestion.write(node.id.to_be_bytes(), encode(&[], node, &mut buffer))?;
        }
        ingestion.finish()?;
        let mut ingestion = children.start_ingestion()?;
        for (edge, _) in sorted_edges(nodes) {
            ingestion.write(edge.to_be_bytes(), [])?;
        }
        ingestion.finish()?;
        Ok(Box::new(Self { db, documents, children, mode: fjall::PersistMode::Buffer }))
    }
}

impl Peer for Fjall {
    fn read(&mut self, ops: &[Op], answers: &mut Vec<u64>) -> Result<()> {
        for &op in ops {
            let found = self.documents.get(got(op)?.to_be_bytes())?;
            answers.push(document::hit(&found.context("a document is missing")?));
        }
        Ok(())
    }

    fn transact(&mut self, ops: &[Op], done: &mut dyn FnMut(u64)) -> Result<()> {
        let mut buffer = Vec::new();
        for &op in ops {
            let (node, mut batch) = (inserted(op)?, self.db.batch().durability(Some(self.mode)));
            batch.insert(&self.documents, node.id.to_be_bytes(), encode(&[], &node, &mut buffer));
            batch.insert(&self.children, edge(node.parent, node.id).to_be_bytes(), []);
            batch.commit()?;
            done(0);
        }
        Ok(())
    }

    fn set_sync(&mut self, sync: bool) -> Result<()> {
        self.mode = if sync { fjall::PersistMode::SyncData } else { fjall::PersistMode::Buffer };
        Ok(())
    }

    fn handle(&self) -> Result<Option<Box<dyn Peer>>> {
        Ok(Some(Box::new(self.clone())))
    }
}
