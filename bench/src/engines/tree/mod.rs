//! The engines and their schemas, behind one interface.

pub mod clade;
pub mod cli;
pub mod document;
#[cfg(feature = "key-value")]
mod key_value;
mod lmdb;
mod query;
#[cfg(feature = "servers")]
mod servers;
mod sqlite;
mod walk;

use std::path::Path;

use anyhow::Result;

use crate::datasets::taxonomy::Node;
use crate::harness::options::Options;
use crate::harness::runner::Candidate;
use crate::workload::model::Op;

/// A loaded tree in some engine.
pub trait Peer: Send {
    /// Runs reads, in one snapshot if the engine has them, and appends their answers.
    fn read(&mut self, ops: &[Op], answers: &mut Vec<u64>) -> Result<()> {
        self.transact(ops, &mut |answer| answers.push(answer))
    }

    /// Runs each operation in a transaction of its own, and reports each answer as it comes.
    fn transact(&mut self, ops: &[Op], done: &mut dyn FnMut(u64)) -> Result<()>;

    /// Chooses whether a commit waits for the disk, or only for the operating system.
    fn set_sync(&mut self, sync: bool) -> Result<()>;

    /// Does the work that commits have put off. The caller then syncs the files.
    fn checkpoint(&mut self) -> Result<()> {
        Ok(())
    }

    /// A handle for another thread, if the engine gains from threads that commit at once.
    fn handle(&self) -> Result<Option<Box<dyn Peer>>> {
        Ok(None)
    }

    /// For a server, the median nanoseconds of a request that does nothing.
    fn round_trip(&mut self) -> Result<Option<f64>> {
        Ok(None)
    }
}

/// What a schema stores, which decides the rows that it enters.
#[derive(Clone, Copy, PartialEq)]
pub enum Design {
    /// cladedb, which enters every row.
    TreeIndex,
    /// A parent for each node, and an index on it.
    Adjacency,
    /// The same, with the totals of each subtree.
    Rollups,
    /// A path or a closure table.
    Descendants,
    /// Dense nested sets, in which any write renumbers much of the table.
    NestedSets,
    /// A layout that cannot change.
    Static,
    /// What `Adjacency` stores, but only got and inserted.
    #[cfg(feature = "key-value")]
    KeyValue,
}

impl Design {
    pub fn is_tree(self) -> bool {
        match self {
            #[cfg(feature = "key-value")]
            Self::KeyValue => false,
            _ => true,
        }
    }

    pub fn computes_sums(self) -> bool {
        self.is_tree() && self != Self::Rollups
    }

    pub fn inserts(self) -> bool {
        !matches!(self, Self::NestedSets | Self::Static)
    }

    pub fn moves_a_parent(self) -> bool {
        matches!(self, Self::Adjacency | Self::Rollups)
    }

    pub fn moves_descendants(self) -> bool {
        matches!(self, Self::Descendants | Self::NestedSets)
    }
}

type Load = fn(&Path, &[Node], &Options) -> Result<Box<dyn Peer>>;

/// A way to keep a tree in an engine.
#[derive(Clone, Copy)]
pub struct Schema {
    pub candidate: Candidate,
    pub design: Design,
    /// Whether a quick run has it, as a likely winner of some row.
    pub quick: bool,
    load: Load,
}

impl Schema {
    const fn new(engine: &'static str, schema: &'static str, design: Design, load: Load) -> Self {
        Self { candidate: Candidate { engine, schema }, design, quick: false, load }
    }

    const fn quick(self) -> Self {
        Self { quick: true, ..self }
    }

    /// Every schema of this build, with those of an engine together.
    pub fn all() -> Vec<Self> {
        let schemas: &[&[Self]] = &[
            &[clade::SCHEMA],
            sqlite::SCHEMAS,
            lmdb::SCHEMAS,
            #[cfg(feature = "key-value")]
            key_value::SCHEMAS,
            #[cfg(feature = "servers")]
            servers::SCHEMAS,
        ];
        schemas.concat()
    }

    /// The schemas that `--engines`, `--schemas` and `--quick` select.
    pub fn list_selected(options: &Options) -> Vec<Self> {
        let is_selected = |schema: &Self| match options.schemas.as_slice() {
            [] => schema.quick || !options.quick,
            names => {
                schema.candidate.engine == "cladedb"
                    || names.contains(&schema.candidate.to_string())
            }
        };
        let mut schemas = Self::all();
        schemas
            .retain(|schema| options.wants_engine(schema.candidate.engine) && is_selected(schema));
        schemas
    }

    /// Whether it runs in a row that faces these designs.
    pub fn enters(&self, faces: fn(Design) -> bool) -> bool {
        self.design == Design::TreeIndex || faces(self.design)
    }

    /// Stores the nodes under `dir`, with every index.
    pub fn load(&self, dir: &Path, nodes: &[Node], options: &Options) -> Result<Box<dyn Peer>> {
        (self.load)(dir, nodes, options)
    }
}
