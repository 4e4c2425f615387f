//! Hand-rolled layouts on LMDB, which are close to the machine's limit.

mod adjacency;
mod binding;
mod path;
mod preorder;
mod siblings;

use std::path::Path;

use anyhow::Result;

use super::{Design, Peer, Schema};
use crate::datasets::taxonomy::Node;
use crate::workload::model::Op;
use adjacency::Adjacency;
use binding::{Env, Io, Table, Txn};
use path::Paths;
use preorder::Preorder;
use siblings::Siblings;

macro_rules! schema {
    ($name:literal, $design:ident, $layout:ty, $io:ident) => {
        Schema::new("lmdb", $name, Design::$design, |dir, nodes, _| {
            load::<$layout>(dir, nodes, Io::$io)
        })
    };
}

pub const SCHEMAS: &[Schema] = &[
    schema!("adj", Adjacency, Adjacency<false>, Map).quick(),
    schema!("adj+pwrite", Adjacency, Adjacency<false>, Pwrite).quick(),
    schema!("adj+readahead", Adjacency, Adjacency<false>, Readahead),
    schema!("rollup", Rollups, Adjacency<true>, Map),
    schema!("sib", Adjacency, Siblings, Map).quick(),
    schema!("sib+pwrite", Adjacency, Siblings, Pwrite),
    schema!("sib+readahead", Adjacency, Siblings, Readahead),
    schema!("path", Descendants, Paths, Map).quick(),
    schema!("path+readahead", Descendants, Paths, Readahead),
    schema!("pre", Static, Preorder, Map).quick(),
    schema!("pre+readahead", Static, Preorder, Readahead),
];

/// A way to lay a tree out in tables. The value holds only scratch space.
trait TreeLayout: Default + Send + 'static {
    const TABLES: &[Table];

    fn fill(&mut self, txn: &mut Txn, nodes: &[Node]) -> Result<()>;

    fn run(&mut self, txn: &mut Txn, op: Op) -> Result<u64>;
}

struct Lmdb<L> {
    env: Env,
    layout: L,
}

fn load<L: TreeLayout>(dir: &Path, nodes: &[Node], io: Io) -> Result<Box<dyn Peer>> {
    let (mut env, mut layout) = (Env::create(dir, L::TABLES, io)?, L::default());
    let mut txn = env.write()?;
    layout.fill(&mut txn, nodes)?;
    txn.commit()?;
    Ok(Box::new(Lmdb { env, layout }))
}

impl<L: TreeLayout> Peer for Lmdb<L> {
    fn read(&mut self, ops: &[Op], answers: &mut Vec<u64>) -> Result<()> {
        let mut txn = self.env.read()?;
        for &op in ops {
            answers.push(self.layout.run(&mut txn, op)?);
        }
        Ok(())
    }

    fn transact(&mut self, ops: &[Op], done: &mut dyn FnMut(u64)) -> Result<()> {
        for &op in ops {
            let mut txn = if op.writes() { self.env.write()? } else { self.env.read()? };
            let answer = self.layout.run(&mut txn, op)?;
            if op.writes() {
                txn.commit()?;
            }
            done(answer);
        }
        Ok(())
    }

    fn set_sync(&mut self, sync: bool) -> Result<()> {
        self.env.set_sync(sync)
    }
}
