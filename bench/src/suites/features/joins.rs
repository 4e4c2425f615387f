//! A subtree together with another condition or collection, against nested sets, a closure table
//! and recursive common table expressions.

use anyhow::Result;
use cladedb::Database;
use cladedb::bson::{Bson, doc};
use fastrand::Rng;
use rusqlite::{Connection, params};

use super::arena::{Arena, NODES, create_node_table, find, load_nodes};
use super::closure_table::{create_closure, create_edges};
use crate::datasets::checksum::hit;
use crate::datasets::corpus::Corpus;
use crate::datasets::taxonomy::size_of;
use crate::engines::embedded;
use crate::engines::sql::insert_all;
use crate::harness::Session;

const ITEMS_PER_NODE: usize = 2;
/// Each node is a device, with a reading at each of these times.
const READINGS_PER_NODE: usize = 6;
const READINGS_ASKED: usize = 2;

/// A statement in which `s(n)` is the subtree of the node whose id is `?1`, by the closure table.
macro_rules! closure_then {
    ($select:literal) => {
        concat!(
            "WITH s(n) AS (SELECT des FROM node CROSS JOIN closure ON anc=n WHERE id=?1) ",
            $select
        )
    };
}

/// The same by recursion over the edges.
macro_rules! recursion_then {
    ($select:literal) => {
        concat!(
            "WITH RECURSIVE s(n) AS (SELECT n FROM node WHERE id=?1
             UNION ALL SELECT child FROM s JOIN edge ON parent=n) ",
            $select
        )
    };
}

/// The items and the readings, as a number and a node each. Both arrive in no order of the tree.
struct Attached {
    items: Vec<(usize, usize)>,
    readings: Vec<(usize, usize)>,
}

fn size(number: usize) -> u32 {
    size_of(number as u32)
}

/// The answer that lists some of the things of each node in a subtree.
fn attached_hits(
    nodes: std::ops::Range<usize>,
    per_node: usize,
    which: std::ops::Range<usize>,
) -> u64 {
    nodes.flat_map(|at| which.clone().map(move |nth| hit(size(at * per_node + nth)))).sum()
}

impl Attached {
    fn new(len: usize) -> Self {
        let things = |per_node: usize| {
            let mut things: Vec<_> = (0..len * per_node).map(|n| (n, n / per_node)).collect();
            Rng::with_seed(6).shuffle(&mut things);
            things
        };
        let mut readings = things(READINGS_PER_NODE);
        readings.sort_by_key(|(number, _)| number % READINGS_PER_NODE);
        Self { items: things(ITEMS_PER_NODE), readings }
    }

    fn fill_cladedb(&self, db: &Database, corpus: &Corpus) -> Result<()> {
        let id = |at: usize| &corpus.records[at].id;
        let indexes = [doc! { "key": { "parent": "tree" } }, doc! { "key": { "class": 1 } }];
        load_nodes(db, corpus, &indexes, |at| {
            doc! { "parent": corpus.records[at].parents.first().map_or(&Bson::Null, |&up| &id(up).bson) }
        })?;
        let index = doc! { "key": { "category": 1 }, "clustered": true };
        embedded::load(db, "items", &[index], self.items.iter(), |&(number, at), document| {
            embedded::append_int(document, "_id", number as u32);
            document.append("category", id(at).value.as_ref());
            embedded::append_int(document, "size", size(number));
            Ok(())
        })?;
        let index = doc! { "key": { "device": 1, "at": 1 }, "clustered": true };
        embedded::load(db, "readings", &[index], self.readings.iter(), |&(number, at), document| {
            embedded::append_int(document, "_id", number as u32);
            document.append("device", id(at).value.as_ref());
            embedded::append_int(document, "at", (number % READINGS_PER_NODE) as u32);
            embedded::append_int(document, "size", size(number));
            Ok(())
        })
    }
}

/// Items and readings are clustered on their node's place in the tree.
fn fill_sqlite(connection: &Connection, corpus: &Corpus) -> Result<()> {
    let len = corpus.records.len();
    create_node_table(connection, corpus)?;
    create_edges(connection, corpus, |parents| &parents[..parents.len().min(1)])?;
    create_closure(connection, len)?;
    connection.execute_batch(
        "CREATE INDEX by_class ON node(class);
         CREATE TABLE item(n INT, id INT, size INT, PRIMARY KEY(n, id)) WITHOUT ROWID;
         CREATE TABLE reading(n INT, at INT, id INT, size INT, PRIMARY KEY(n, at)) WITHOUT ROWID",
    )?;
    insert_all(connection, "item", 0..len * ITEMS_PER_NODE, |number, bind| {
        bind(params![(number / ITEMS_PER_NODE) as u32, number as u32, size(number)])
    })?;
    insert_all(connection, "reading", 0..len * READINGS_PER_NODE, |number, bind| {
        let (at, time) = (number / READINGS_PER_NODE, number % READINGS_PER_NODE);
        bind(params![at as u32, time as u32, number as u32, size(number)])
    })
}

pub fn run(session: &mut Session, corpus: &Corpus) -> Result<()> {
    let attached = Attached::new(corpus.records.len());
    let arena = Arena::new(
        session,
        corpus,
        |db| attached.fill_cladedb(db, corpus),
        |c| fill_sqlite(c, corpus),
    )?;
    let (id, rng) = (|at: usize| &corpus.records[at].id, &mut Rng::with_seed(7));

    let case = |top| {
        let class = &corpus.records[rng.usize(corpus.subtree(top))].class;
        let matching = corpus.subtree(top).filter(|&at| corpus.records[at].class == *class);
        ((id(top), class), corpus.hits(matching))
    };
    arena.reads(
        session,
        "subtree-where",
        &Vec::from_iter(corpus.tops(1000).into_iter().map(case)),
        |snapshot, &(top, class)| {
            find(snapshot, NODES, doc! { "_id": { "$subtreeOf": &top.bson }, "class": class })
        },
        &[
            ("nested", &|sql, (top, class)| {
                sql.hits(
                    "SELECT d.size FROM node t CROSS JOIN node d NOT INDEXED
                     WHERE t.id=? AND d.n BETWEEN t.n AND t.last AND d.class=?",
                    (&top.sql, class),
                )
            }),
            ("nested+index", &|sql, (top, class)| {
                sql.hits(
                    "SELECT d.size FROM node t CROSS JOIN node d INDEXED BY by_class
                     WHERE t.id=? AND d.n BETWEEN t.n AND t.last AND d.class=?",
                    (&top.sql, class),
                )
            }),
            ("closure", &|sql, (top, class)| {
                let text =
                    closure_then!("SELECT size FROM s CROSS JOIN node USING(n) WHERE class=?2");
                sql.hits(text, (&top.sql, class))
            }),
            ("cte", &|sql, (top, class)| {
                let text =
                    recursion_then!("SELECT size FROM s CROSS JOIN node USING(n) WHERE class=?2");
                sql.hits(text, (&top.sql, class))
            }),
        ],
    )?;

    let tops = corpus.tops(100);
    let items = |nodes| attached_hits(nodes, ITEMS_PER_NODE, 0..ITEMS_PER_NODE);
    arena.reads(
        session,
        "items-under",
        &Vec::from_iter(tops.iter().map(|&top| (id(top), items(corpus.subtree(top))))),
        |snapshot, top| {
            find(
                snapshot,
                "items",
                doc! { "category": { "$subtreeOf": &top.bson, "$from": NODES } },
            )
        },
        &[
            ("nested", &|sql, top| {
                sql.hits(
                    "SELECT i.size FROM node t CROSS JOIN item i
                     WHERE t.id=? AND i.n BETWEEN t.n AND t.last",
                    [&top.sql],
                )
            }),
            ("closure", &|sql, top| {
                sql.hits(closure_then!("SELECT size FROM s CROSS JOIN item USING(n)"), [&top.sql])
            }),
            ("cte", &|sql, top| {
                sql.hits(recursion_then!("SELECT size FROM s CROSS JOIN item USING(n)"), [&top.sql])
            }),
        ],
    )?;

    let case = |&top: &usize| {
        let from = rng.usize(..=READINGS_PER_NODE - READINGS_ASKED);
        let to = from + READINGS_ASKED;
        (
            (id(top), from as i32, to as i32),
            attached_hits(corpus.subtree(top), READINGS_PER_NODE, from..to),
        )
    };
    arena.reads(
        session,
        "telemetry",
        &Vec::from_iter(tops.iter().map(case)),
        |snapshot, &(top, from, to)| {
            let device = doc! { "$subtreeOf": &top.bson, "$from": NODES };
            find(snapshot, "readings", doc! { "device": device, "at": { "$gte": from, "$lt": to } })
        },
        &[
            ("nested", &|sql, (top, from, to)| {
                sql.hits(
                    "SELECT r.size FROM node t CROSS JOIN reading r
                     WHERE t.id=? AND r.n BETWEEN t.n AND t.last AND at>=? AND at<?",
                    (&top.sql, from, to),
                )
            }),
            ("closure", &|sql, (top, from, to)| {
                let text = closure_then!(
                    "SELECT size FROM s CROSS JOIN reading USING(n) WHERE at>=?2 AND at<?3"
                );
                sql.hits(text, (&top.sql, from, to))
            }),
            ("cte", &|sql, (top, from, to)| {
                let text = recursion_then!(
                    "SELECT size FROM s CROSS JOIN reading USING(n) WHERE at>=?2 AND at<?3"
                );
                sql.hits(text, (&top.sql, from, to))
            }),
        ],
    )?;

    // The items of each child of a node.
    let children = |top| {
        corpus.subtree(top).filter(move |&at| corpus.records[at].parents.first() == Some(&top))
    };
    let case = |top| (id(top), children(top).map(|at| items(at..at + 1)).sum());
    arena.reads(
        session,
        "lookup",
        &Vec::from_iter(corpus.tops(30).into_iter().map(case)),
        |snapshot, top| {
            let lookup = doc! { "$lookup": {
                "from": "items", "localField": "_id", "foreignField": "category", "as": "found",
            } };
            embedded::joined(snapshot, NODES, [doc! { "$match": { "parent": &top.bson } }, lookup])
        },
        // The child's own columns are selected too, since a pipeline returns its document.
        &[("join", &|sql, top| {
            sql.hits(
                "SELECT i.size, c.size FROM node t CROSS JOIN edge CROSS JOIN node c CROSS JOIN item i
                 WHERE t.id=? AND parent=t.n AND c.n=child AND i.n=child",
                [&top.sql],
            )
        })],
    )
}
