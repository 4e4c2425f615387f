//! The rows of a tree in the shape of the NCBI taxonomy. A list of them is always sorted by id.

use std::path::Path;

use anyhow::{Context, Result, ensure};

/// The highest id that a file may use. Materialized paths give an id three bytes, and the
/// workloads insert new ids above the loaded ones.
const MAX_ID: u32 = 15_000_000;

/// A parsed row. Its text lives as long as the process, so that rows are small and plain.
#[derive(Clone, Copy)]
pub struct Node {
    pub id: u32,
    /// Zero for the root.
    pub parent: u32,
    pub rank: &'static str,
    pub name: &'static str,
}

impl Node {
    /// The leaf that the workloads insert.
    pub fn leaf(id: u32, parent: u32) -> Self {
        Self { id, parent, rank: "species", name: "Exemplum novum sp. 0000001" }
    }

    /// The cells that [`write`] takes.
    pub fn cells(&self) -> (u32, Option<u32>, &'static str, &'static str) {
        (self.id, Some(self.parent).filter(|&parent| parent != 0), self.rank, self.name)
    }
}

/// The `size` field of a node, which reads fetch and roll-ups sum.
pub fn size_of(id: u32) -> u32 {
    (id.wrapping_mul(2_654_435_761) >> 12) % 1000
}

/// Reads a CSV file of `_id,parent,rank,name`.
pub fn read(path: &Path) -> Result<Vec<Node>> {
    let mut nodes = Vec::new();
    for (record, line) in csv::Reader::from_reader(crate::datasets::open(path)?).records().zip(2..)
    {
        let node = parse(&record?).with_context(|| format!("{}, row {line}", path.display()))?;
        nodes.push(node);
    }
    nodes.sort_by_key(|node| node.id);
    Ok(nodes)
}

fn parse(record: &csv::StringRecord) -> Result<Node> {
    ensure!(record.len() == 4, "the columns must be _id,parent,rank,name");
    let id = |cell: &str| {
        let id = cell.parse().ok().filter(|id| (1..=MAX_ID).contains(id));
        id.with_context(|| format!("{cell:?} is not an id from 1 to {MAX_ID}"))
    };
    let parent = if record[1].is_empty() { 0 } else { id(&record[1])? };
    let (rank, name) = [&record[2], &record[3]].concat().leak().split_at(record[2].len());
    Ok(Node { id: id(&record[0])?, parent, rank, name })
}

/// Writes a CSV file with the columns that [`read`] takes.
pub fn write<I: ToString>(
    path: &Path,
    rows: impl Iterator<Item = (I, Option<I>, impl AsRef<str>, impl AsRef<str>)>,
) -> Result<()> {
    let mut writer = csv::Writer::from_path(path)?;
    writer.write_record(["_id", "parent", "rank", "name"])?;
    for (id, parent, rank, name) in rows {
        let (id, parent) = (id.to_string(), parent.map_or(String::new(), |id| id.to_string()));
        writer.write_record([&id, &parent, rank.as_ref(), name.as_ref()])?;
    }
    Ok(writer.flush()?)
}

/// One number that sorts by parent and then by id.
pub fn edge(parent: u32, id: u32) -> u64 {
    u64::from(parent) << 32 | u64::from(id)
}

/// Every [`edge`] in order, with the position of its node.
pub fn sorted_edges(nodes: &[Node]) -> Vec<(u64, u32)> {
    let mut edges: Vec<_> = nodes.iter().map(|node| edge(node.parent, node.id)).zip(0..).collect();
    edges.sort_unstable_by_key(|&(edge, _)| edge);
    edges
}
