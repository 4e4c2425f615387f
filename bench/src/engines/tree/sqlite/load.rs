//! The tables of each schema. Rows go in by their primary key's order, and indexes come last.

use anyhow::Result;
use rusqlite::{Connection, params};

use crate::datasets::layout::Layout;
use crate::datasets::taxonomy::{Node, size_of, sorted_edges};
use crate::engines::sql::{Bind, insert_all};
use crate::engines::tree::walk::{STEP, step};

const COLUMNS: &str = "parent INT, rank TEXT, name TEXT, size INT";
const BY_PARENT: &str = "CREATE INDEX by_parent ON node(parent);";
const BY_ID: &str = "CREATE UNIQUE INDEX by_id ON node(id);";

fn bind_node(node: &Node, bind: Bind) -> rusqlite::Result<()> {
    bind(params![node.id, node.parent, node.rank, node.name, size_of(node.id)])
}

pub fn adjacency(db: &Connection, nodes: &[Node]) -> Result<()> {
    db.execute_batch(&format!("CREATE TABLE node(id INTEGER PRIMARY KEY, {COLUMNS})"))?;
    insert_all(db, "node", nodes.iter(), bind_node)?;
    Ok(db.execute_batch(BY_PARENT)?)
}

/// An adjacency list that is clustered on (parent, id).
pub fn siblings(db: &Connection, nodes: &[Node]) -> Result<()> {
    db.execute_batch(&format!(
        "CREATE TABLE node(id INT, {COLUMNS}, PRIMARY KEY(parent, id)) WITHOUT ROWID"
    ))?;
    let in_order = sorted_edges(nodes).into_iter().map(|(_, position)| &nodes[position as usize]);
    insert_all(db, "node", in_order, bind_node)?;
    Ok(db.execute_batch(BY_ID)?)
}

pub fn paths(db: &Connection, nodes: &[Node]) -> Result<()> {
    db.execute_batch(&format!(
        "CREATE TABLE node(path BLOB PRIMARY KEY, id INT, {COLUMNS}) WITHOUT ROWID"
    ))?;
    let (layout, mut path) = (Layout::new(nodes)?, Vec::new());
    insert_all(db, "node", layout.order.iter(), |&position, bind| {
        let node = &nodes[position as usize];
        path.truncate(layout.depth[node.id as usize] as usize * STEP);
        path.extend(step(node.id));
        bind(params![path])?;
        bind_node(node, bind)
    })?;
    Ok(db.execute_batch(&[BY_ID, BY_PARENT].concat())?)
}

/// Dense nested sets: `lft` is the place in depth-first order, and `n` the subtree's count.
pub fn nested_sets(db: &Connection, nodes: &[Node]) -> Result<()> {
    db.execute_batch(&format!(
        "CREATE TABLE node(lft INTEGER PRIMARY KEY, n INT, id INT, {COLUMNS})"
    ))?;
    let layout = Layout::new(nodes)?;
    insert_all(db, "node", layout.order.iter().enumerate(), |(place, &position), bind| {
        let node = &nodes[position as usize];
        bind(params![place as u32 + 1, layout.count[node.id as usize]])?;
        bind_node(node, bind)
    })?;
    Ok(db.execute_batch(&["CREATE INDEX by_id ON node(id, n, parent);", BY_PARENT].concat())?)
}

/// An adjacency list, with every pair of an ancestor and a descendant in both directions.
pub fn closure(db: &Connection, nodes: &[Node]) -> Result<()> {
    adjacency(db, nodes)?;
    db.execute_batch(
        "CREATE TABLE up(des INT, dist INT, anc INT, PRIMARY KEY(des, dist)) WITHOUT ROWID;
         CREATE TABLE down(anc INT, des INT, dist INT, PRIMARY KEY(anc, des)) WITHOUT ROWID",
    )?;
    let Layout { parent, count, .. } = Layout::new(nodes)?;
    // Both orders come out sorted: `up` as it is generated, and `down` by a counting sort.
    let (mut next_slot, mut pairs) = (Vec::with_capacity(count.len()), 0);
    for below in count {
        next_slot.push(pairs);
        pairs += below as usize;
    }
    let mut down = vec![(0, 0, 0); pairs];
    let (mut started, mut ancestor, mut distance) = (0, 0, 0u32);
    insert_all(db, "up", 0..pairs, |_, bind| {
        if ancestor == 0 {
            (ancestor, distance, started) = (nodes[started].id, 0, started + 1);
        }
        let descendant = nodes[started - 1].id;
        bind(params![descendant, distance, ancestor])?;
        down[next_slot[ancestor as usize]] = (ancestor, descendant, distance);
        next_slot[ancestor as usize] += 1;
        (ancestor, distance) = (parent[ancestor as usize], distance + 1);
        Ok(())
    })?;
    insert_all(db, "down", down.iter(), |pair, bind| bind(params![pair.0, pair.1, pair.2]))
}
