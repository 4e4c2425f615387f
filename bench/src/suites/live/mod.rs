//! Read-only handles that follow the writer, and the change feed.

mod feed_writes;
mod followers;
mod subtree_changes;

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use cladedb::{Collection, Database, Durability, Options};
use serde::{Deserialize, Serialize};

use crate::harness::Session;

const COLLECTION: &str = "nodes";
const FAN_OUT: u32 = 8;
const RETENTION: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// Rows that share their databases, and the function that runs them.
type RowGroup = (&'static [&'static str], fn(&mut Session, TreeSize) -> Result<()>);

const GROUPS: [RowGroup; 4] = [
    (&followers::LATENCY_ROWS, followers::measure_latencies),
    (&[followers::FILE_SIZE_ROW], followers::measure_file_size),
    (&feed_writes::ROWS, feed_writes::run),
    (&subtree_changes::ROWS, subtree_changes::run),
];

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Node {
    #[serde(rename = "_id")]
    id: u32,
    parent: Option<u32>,
    name: String,
    size: u32,
}

impl Node {
    fn new(id: u32, parent: Option<u32>) -> Self {
        Self { id, parent, name: format!("document-{id}.txt"), size: 0 }
    }
}

/// The node count of a complete tree whose ids are in breadth-first order.
#[derive(Clone, Copy)]
struct TreeSize(u32);

impl TreeSize {
    fn generate_nodes(self) -> impl ExactSizeIterator<Item = Node> {
        (0..self.0).map(|id| Node::new(id, id.checked_sub(1).map(|index| index / FAN_OUT)))
    }

    /// The nodes whose children are all leaves.
    fn get_lowest_directories(self) -> std::ops::Range<u32> {
        self.get_upper_directories().end..self.0 / FAN_OUT
    }

    fn get_upper_directories(self) -> std::ops::Range<u32> {
        0..self.0 / FAN_OUT.pow(2) + 1
    }

    /// Creates a database whose commits do not sync.
    fn load(self, path: &Path, options: Options) -> Result<(Database, Collection<Node>)> {
        let db = options.durability(Durability::Os).open(path)?;
        let nodes = db.collection(COLLECTION);
        nodes.ensure_tree("parent")?;
        let mut load = nodes.load();
        self.generate_nodes().try_for_each(|node| load.push(node))?;
        load.finish()?;
        db.checkpoint()?;
        Ok((db, nodes))
    }
}

pub fn row_names() -> impl Iterator<Item = &'static str> {
    GROUPS.iter().flat_map(|group| group.0).copied()
}

pub fn run(session: &mut Session) -> Result<()> {
    let size = TreeSize(session.options.sample.try_into()?);
    session.report.begin(&format!("Live data, on {} nodes", size.0));
    for (rows, run_group) in GROUPS {
        if session.options.wants_any(rows.iter().copied()) {
            run_group(session, size)?;
        }
    }
    Ok(())
}

/// The number of operations in a measurement whose full length is `count`.
fn scale_count(session: &Session, count: u32) -> u32 {
    (f64::from(count) * session.options.length).ceil() as u32
}
