//! A drive: directories and files in natural order, with permissions, and items in the directories.

use anyhow::{Context, Result};
use cladedb::bson::{Document, doc};
use cladedb::{Database, DocRef, Tree};
use fastrand::Rng;
use rusqlite::{Connection, params};

use super::super::arena::{Arena, NODES};
use super::{DATA_NAME, extend_checksum};
use crate::datasets::checksum::hit;
use crate::engines::embedded;
use crate::engines::sql::{Sql, insert_all};
use crate::harness::Session;

const SUBDIRECTORY_COUNT: u32 = 5;
const FILES_PER_DIRECTORY: usize = 40;
const EXTENSIONS: [&str; 5] = ["pdf", "txt", "rs", "jpg", "md"];

/// A node, whose id is its index in depth-first order.
struct Node {
    parent: Option<u32>,
    depth: u32,
    /// The id after the last of its subtree.
    end: u32,
    name: String,
    /// The name in lower case with its number padded, as an application stores it for SQLite.
    sort_key: String,
    path: String,
    acl: Option<u32>,
    size: u32,
}

/// An item's directory and quantity.
type Item = (u32, u32);

/// Appends a subtree of about `node_count` nodes.
fn generate_subtree(nodes: &mut Vec<Node>, rng: &mut Rng, mut node: Node, node_count: usize) {
    let (id, depth, path) = (nodes.len(), node.depth + 1, node.path.clone());
    node.acl = (node_count > 0 && rng.u8(..4) == 0).then(|| rng.u32(1..100));
    nodes.push(node);
    let remaining_count = node_count.saturating_sub(FILES_PER_DIRECTORY);
    let directory_count = if remaining_count > 0 { SUBDIRECTORY_COUNT } else { 0 };
    let file_count = if node_count > 0 { FILES_PER_DIRECTORY as u32 } else { 0 };
    for number in 0..directory_count + file_count {
        let (stem, suffix, child_count) = match number < directory_count {
            true => ("Dir", String::new(), remaining_count.div_ceil(directory_count as usize)),
            false => {
                (["file", "File"][rng.usize(..2)], format!(".{}", EXTENSIONS[rng.usize(..5)]), 0)
            }
        };
        let name = format!("{stem} {number}{suffix}");
        let child = Node {
            parent: Some(id as u32),
            depth,
            end: 0,
            sort_key: format!("{} {number:04}{suffix}", stem.to_lowercase()),
            path: format!("{path}/{name}"),
            name,
            acl: None,
            size: rng.u32(..10_000),
        };
        generate_subtree(nodes, rng, child, child_count);
    }
    nodes[id].end = nodes.len() as u32;
}

fn load_cladedb(db: &Database, nodes: &[Node], items: &[Item]) -> Result<()> {
    let append_node = |(id, node): (u32, &Node), out: &mut _| {
        embedded::append_int(out, "_id", id);
        node.parent.inspect(|parent| embedded::append_int(out, "parent", *parent));
        out.append_str("name", &node.name);
        node.acl.inspect(|acl| embedded::append_int(out, "acl", *acl));
        embedded::append_int(out, "size", node.size);
        Ok(())
    };
    let index = doc! { "key": { "parent": "tree" }, "orderBy": "name" };
    let mut natural_index = index.clone();
    natural_index
        .insert("collation", doc! { "locale": "en", "strength": 2, "numericOrdering": true });
    embedded::load(db, "natural", &[natural_index], (0..).zip(nodes), append_node)?;
    let indexes = [doc! { "key": { "parent": "tree" } }];
    embedded::load(
        db,
        "directories",
        &indexes,
        (0..).zip(nodes).filter(|it| is_directory(*it)),
        append_node,
    )?;
    embedded::load(db, NODES, &[index], (0..).zip(nodes), append_node)?;
    embedded::load(db, "items", &[], (0..).zip(items), |(id, (directory, quantity)), out| {
        embedded::append_int(out, "_id", id);
        embedded::append_int(out, "directory", *directory);
        embedded::append_int(out, "quantity", *quantity);
        Ok(())
    })
}

fn load_sqlite(connection: &Connection, nodes: &[Node], items: &[Item]) -> Result<()> {
    connection.execute_batch(
        "CREATE TABLE node(n INTEGER PRIMARY KEY, parent INT, end INT, depth INT, name TEXT, acl INT, size INT);
         CREATE TABLE sibling(parent INT, sort_key TEXT, n INT, name TEXT, acl INT, size INT,
           PRIMARY KEY(parent, sort_key)) WITHOUT ROWID;
         CREATE TABLE by_path(path TEXT PRIMARY KEY, n INT, name TEXT, acl INT, size INT) WITHOUT ROWID;
         CREATE TABLE directory(n INTEGER PRIMARY KEY, parent INT);
         CREATE TABLE item(directory INT, id INT, quantity INT, PRIMARY KEY(directory, id)) WITHOUT ROWID",
    )?;
    let mut numbered = Vec::from_iter((0_u32..).zip(nodes));
    insert_all(connection, "node", numbered.iter(), |(n, it), bind| {
        bind(params![n, it.parent, it.end, it.depth, it.name, it.acl, it.size])
    })?;
    let directories = Vec::from_iter(numbered.iter().filter(|it| is_directory(**it)));
    insert_all(connection, "directory", directories.iter(), |(n, it), bind| {
        bind(params![n, it.parent])
    })?;
    numbered.sort_by_key(|(_, node)| node.parent);
    insert_all(connection, "sibling", numbered[1..].iter(), |(n, it), bind| {
        bind(params![it.parent, it.sort_key, n, it.name, it.acl, it.size])
    })?;
    numbered.sort_by_key(|(_, node)| &node.path);
    insert_all(connection, "by_path", numbered.iter(), |(n, it), bind| {
        bind(params![it.path, n, it.name, it.acl, it.size])
    })?;
    insert_all(connection, "item", items.iter().enumerate(), |(id, item), bind| {
        bind(params![item.0, id as u32, item.1])
    })
}

fn is_directory((id, node): (u32, &Node)) -> bool {
    node.end > id + 1
}

pub fn run(session: &mut Session) -> Result<()> {
    let (mut nodes, mut rng) = (Vec::new(), Rng::with_seed(2));
    let (name, sort_key, path) = ("root".into(), String::new(), "root".into());
    let root = Node { parent: None, depth: 0, end: 0, name, sort_key, path, acl: None, size: 0 };
    generate_subtree(&mut nodes, &mut rng, root, session.options.sample.min(session.options.nodes));
    let directories = (0..).zip(&nodes).filter(|it| is_directory(*it)).map(|(id, _)| id);
    let mut directories: Vec<u32> = directories.collect();
    let mut items = Vec::from_iter(
        nodes.iter().map(|_| (directories[rng.usize(..directories.len())], rng.u32(..100))),
    );
    items.sort_by_key(|item| item.0);
    rng.shuffle(&mut directories);
    let arena = Arena::with_data_name(
        session,
        DATA_NAME,
        |db| load_cladedb(db, &nodes, &items),
        |connection| load_sqlite(connection, &nodes, &items),
    )?;
    run_natural_order(session, &arena, &nodes, &directories)?;
    // The listings start at the directories that have two levels of directories below them.
    let max_depth = nodes.iter().map(|node| node.depth).max().unwrap_or(0);
    directories.retain(|id| nodes[*id as usize].depth == max_depth.saturating_sub(3));
    run_glob(session, &arena, &nodes, &directories)?;
    run_inherited(session, &arena, &nodes, &directories)?;
    run_item_totals(session, &arena, &nodes, &items)
}

fn get_tree(arena: &Arena, collection: &str) -> Tree<Document> {
    arena.db.collection(collection).tree("parent")
}

fn get_subtree(nodes: &[Node], top: u32) -> &[Node] {
    &nodes[top as usize..nodes[top as usize].end as usize]
}

#[inline]
fn get_size(document: DocRef<'_>) -> Result<u64> {
    Ok(document.get("size").and_then(|size| size.as_i64()).context("no size")? as u64)
}

fn run_natural_order(
    session: &mut Session,
    arena: &Arena,
    nodes: &[Node],
    directories: &[u32],
) -> Result<()> {
    let cases = Vec::from_iter(directories.iter().map(|&id| {
        let children = get_subtree(nodes, id).iter().filter(|node| node.parent == Some(id));
        (id, children.map(|node| node.size.into()).fold(0, extend_checksum))
    }));
    let tree = get_tree(arena, "natural");
    arena.reads(
        session,
        "natural-order",
        &cases,
        |snapshot, id| {
            let mut children = tree.with(snapshot).children_raw(id)?;
            children.try_fold(0, |checksum, child| Ok(extend_checksum(checksum, get_size(child?)?)))
        },
        &[("stored-key", &|sql, id| {
            let mut checksum = 0;
            sql.for_each(
                "SELECT size FROM sibling WHERE parent=? ORDER BY sort_key",
                [id],
                |row| row.get(0).map(|size: u32| checksum = extend_checksum(checksum, size.into())),
            )?;
            Ok(checksum)
        })],
    )
}

fn run_glob(session: &mut Session, arena: &Arena, nodes: &[Node], tops: &[u32]) -> Result<()> {
    let mut cases = Vec::new();
    for &top in tops {
        for (prefix, suffix) in [("", ".pdf"), ("file 1", "")] {
            let is_match =
                |node: &&Node| node.name.starts_with(prefix) && node.name.ends_with(suffix);
            let matches = get_subtree(nodes, top)[1..].iter().filter(is_match);
            let (path, name_pattern) = (&nodes[top as usize].path, format!("{prefix}*{suffix}"));
            let query = (format!("{path}/**/{name_pattern}"), path, name_pattern);
            cases.push((query, matches.map(|node| hit(node.size)).sum()));
        }
    }
    let tree = get_tree(arena, NODES);
    arena.reads(
        session,
        "glob",
        &cases,
        |snapshot, (pattern, ..)| embedded::hits(tree.with(snapshot).glob_raw("name", pattern)?),
        &[
            ("path", &|sql, (_, path, name_pattern)| {
                sql.hits(
                    "SELECT size FROM by_path WHERE path>?1||'/' AND path<?1||'0' AND name GLOB ?2",
                    params![path, name_pattern],
                )
            }),
            ("nested", &|sql, (_, path, name_pattern)| {
                sql.hits(
                    "SELECT below.size FROM by_path CROSS JOIN node top USING(n)
                     CROSS JOIN node below ON below.n>top.n AND below.n<top.end
                     WHERE path=?1 AND below.name GLOB ?2",
                    params![path, name_pattern],
                )
            }),
        ],
    )
}

/// The `acl` that the node `id` inherits in SQLite, or 0.
fn query_inherited_acl(sql: &mut Sql, id: u32) -> Result<u64> {
    sql.number(
        "WITH RECURSIVE up(parent, acl) AS (SELECT parent, acl FROM node WHERE n=? UNION ALL
           SELECT node.parent, node.acl FROM up CROSS JOIN node ON n=up.parent WHERE up.acl IS NULL)
         SELECT coalesce(max(acl), 0) FROM up",
        [id],
    )
}

fn run_inherited(session: &mut Session, arena: &Arena, nodes: &[Node], tops: &[u32]) -> Result<()> {
    let compute_term = |node: &Node| {
        let mut lineage = std::iter::successors(Some(node), |it| Some(&nodes[it.parent? as usize]));
        hit(node.size) + u64::from(lineage.find_map(|it| it.acl).unwrap_or(0))
    };
    let cases = Vec::from_iter(
        tops.iter().map(|&top| (top, get_subtree(nodes, top).iter().map(compute_term).sum())),
    );
    let tree = get_tree(arena, NODES);
    arena.reads(
        session,
        "inherited",
        &cases,
        |snapshot, top| {
            let mut answer = 0;
            for entry in tree.with(snapshot).subtree_with_inherited_raw(top, "acl")? {
                let (document, acl) = entry?;
                answer += embedded::hit(document)? + acl.and_then(|it| it.as_i64()).unwrap_or(0) as u64;
            }
            Ok(answer)
        },
        &[("nested-loop", &|sql, &top| {
            let (mut answer, mut acl_by_depth) = (0, [query_inherited_acl(sql, top)?; 32]);
            sql.for_each(
                "SELECT depth, acl, size FROM node WHERE n>=?1 AND n<(SELECT end FROM node WHERE n=?1)",
                [top],
                |row| {
                    let (depth, acl): (u32, Option<u32>) = (row.get(0)?, row.get(1)?);
                    let acl = acl.map_or(acl_by_depth[depth as usize], u64::from);
                    acl_by_depth[depth as usize + 1] = acl;
                    row.get(2).map(|size| answer += hit(size) + acl)
                },
            )?;
            Ok(answer)
        })],
    )
}

/// The count, sum, minimum and maximum of some quantities.
type Totals = [u32; 4];

const NO_ITEMS: Totals = [0, 0, u32::MAX, 0];

fn merge_totals(totals: &mut Totals, [count, sum, min, max]: Totals) {
    *totals = [totals[0] + count, totals[1] + sum, totals[2].min(min), totals[3].max(max)];
}

fn compute_totals_checksum(id: u32, totals: Totals) -> u64 {
    let checksum = totals.into_iter().map(u64::from).fold(id.into(), extend_checksum);
    if totals[0] == 0 { 0 } else { checksum }
}

fn run_item_totals(
    session: &mut Session,
    arena: &Arena,
    nodes: &[Node],
    items: &[Item],
) -> Result<()> {
    let mut expected = vec![NO_ITEMS; nodes.len()];
    for &(directory, quantity) in items {
        for id in std::iter::successors(Some(directory), |id| nodes[*id as usize].parent) {
            merge_totals(&mut expected[id as usize], [1, quantity, quantity, quantity]);
        }
    }
    let answer = (0..).zip(expected).map(|(id, totals)| compute_totals_checksum(id, totals)).sum();
    let tree = get_tree(arena, "directories");
    arena.reads(
        session,
        "item-totals",
        &[((), answer)],
        |snapshot, ()| {
            let totals =
                tree.with(snapshot).list_item_totals("items", "directory", Some("quantity"))?;
            let to_u32 = |value: Option<&cladedb::bson::Bson>| {
                value.and_then(|it| it.as_i32()).unwrap_or(0) as u32
            };
            let checksums = totals.iter().map(|node| {
                let [sum, min, max] =
                    [Some(&node.rollup.sum), node.rollup.min.as_ref(), node.rollup.max.as_ref()]
                        .map(to_u32);
                compute_totals_checksum(
                    to_u32(Some(&node.id)),
                    [node.item_count as u32, sum, min, max],
                )
            });
            Ok(checksums.sum())
        },
        &[("group-loop", &|sql, ()| {
            // In descending order of `n`, a stack holds the totals of the parents still to come.
            let (mut answer, mut pending) = (0, Vec::<(u32, Totals)>::new());
            sql.for_each(
                "SELECT n, parent, count(quantity), sum(quantity), min(quantity), max(quantity)
                 FROM directory LEFT JOIN item ON directory=n GROUP BY n ORDER BY n DESC",
                [],
                |row| {
                    let (id, parent): (u32, Option<u32>) = (row.get(0)?, row.get(1)?);
                    let mut totals = match row.get(2)? {
                        0 => NO_ITEMS,
                        count => [count, row.get(3)?, row.get(4)?, row.get(5)?],
                    };
                    while let Some((_, child)) = pending.pop_if(|(parent, _)| *parent == id) {
                        merge_totals(&mut totals, child);
                    }
                    pending.extend(parent.map(|parent| (parent, totals)));
                    answer += compute_totals_checksum(id, totals);
                    Ok(())
                },
            )?;
            Ok(answer)
        })],
    )
}
