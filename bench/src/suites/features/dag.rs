//! The closure index, against a closure table and recursive common table expressions.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use cladedb::Database;
use cladedb::bson::{Document, doc};
use fastrand::Rng;
use rusqlite::Connection;
use tempfile::TempDir;

use super::arena;
use super::arena::{Arena, NODES, create_node_table};
use super::closure_table;
use super::closure_table::{change_edge, create_closure, create_closure_recursively};
use crate::datasets::corpus::{Corpus, Id};
use crate::engines::embedded;
use crate::engines::sql;
use crate::engines::sql::Sql;
use crate::harness::Session;
use crate::harness::files;
use crate::harness::runner::timed;

/// The model: the nodes that `next` leads to from `start`, in any number of steps but none.
fn reach<'a>(start: usize, next: impl Fn(usize) -> &'a [usize]) -> BTreeSet<usize> {
    let (mut reached, mut stack) = (BTreeSet::new(), vec![start]);
    while let Some(at) = stack.pop() {
        stack.extend(next(at).iter().filter(|&&other| reached.insert(other)));
    }
    reached
}

/// Encodes straight from the records, since the `dag-build` row has this on its clock.
fn fill_cladedb(db: &Database, corpus: &Corpus) -> Result<()> {
    let index = doc! { "key": { "parents": "closure" } };
    embedded::load(db, NODES, &[index], corpus.records.iter(), |record, document| {
        document.append("_id", record.id.value.as_ref());
        document.append_str("class", &record.class);
        document.append_str("text", &record.text);
        document.begin_array("parents");
        record.parents.iter().for_each(|&at| document.push(corpus.records[at].id.value.as_ref()));
        document.end();
        embedded::append_int(document, "size", record.size);
        Ok(())
    })
}

fn fill_sqlite(connection: &Connection, corpus: &Corpus, in_sql: bool) -> Result<()> {
    create_node_table(connection, corpus)?;
    closure_table::create_edges(connection, corpus, |parents| parents)?;
    match in_sql {
        true => create_closure_recursively(connection),
        false => create_closure(connection, corpus.records.len()),
    }
}

/// From parsed records to durable, with the closure. `expected` lists the root's descendants.
fn build(session: &mut Session, corpus: &Corpus, expected: u64) -> Result<()> {
    let (scratch, run_length) = (session.scratch.path().to_owned(), session.options.run_length());
    let (root, schemas) = (&corpus.records[0].id, ["closure", "closure-sql"]);
    arena::run_benchmark(
        session,
        ("dag-build", corpus.name),
        run_length,
        &schemas,
        "",
        |candidate, _| {
            let dir = TempDir::new_in(&scratch)?;
            let (answer, time) = if candidate == 0 {
                let (db, time) = timed(|| {
                    let db = embedded::open(dir.path())?;
                    fill_cladedb(&db, corpus)?;
                    db.checkpoint()?;
                    Ok(db)
                })?;
                let dag = db.collection::<Document>(NODES).ensure_closure("parents")?;
                (embedded::hits(dag.with(&db.snapshot()).descendants_raw(&root.value)?)?, time)
            } else {
                let (connection, time) = timed(|| {
                    let connection =
                        sql::create(dir.path(), |c| fill_sqlite(c, corpus, candidate == 2))?;
                    files::sync(dir.path())?;
                    Ok(connection)
                })?;
                (descendants(&mut Sql::new(&connection), &root)?, time)
            };
            ensure!(answer == expected, "the root has the wrong descendants");
            Ok(time.into())
        },
    )
}

fn descendants(sql: &mut Sql, top: &&Id) -> Result<u64> {
    sql.hits(
        "SELECT d.size FROM node t CROSS JOIN closure CROSS JOIN node d
         WHERE t.id=? AND anc=t.n AND des<>anc AND d.n=des",
        [&top.sql],
    )
}

pub fn run(session: &mut Session, corpus: &Corpus) -> Result<()> {
    let len = corpus.records.len();
    let mut children = vec![Vec::new(); len];
    for (at, record) in corpus.records.iter().enumerate() {
        record.parents.iter().for_each(|&parent| children[parent].push(at));
    }
    let below = |at| reach(at, |at| &children[at]);
    let above = |at| reach(at, |at| &corpus.records[at].parents);
    let id = |at: usize| &corpus.records[at].id;
    build(session, corpus, corpus.hits(below(0)))?;

    let arena = Arena::new(
        session,
        corpus,
        |db| fill_cladedb(db, corpus),
        |c| fill_sqlite(c, corpus, false),
    )?;
    let dag = arena.db.collection::<Document>(NODES).ensure_closure("parents")?;
    let subtrees =
        Vec::from_iter(corpus.tops(100).into_iter().map(|at| (id(at), corpus.hits(below(at)))));
    arena.reads(
        session,
        "dag-descendants",
        &subtrees,
        |snapshot, top| embedded::hits(dag.with(snapshot).descendants_raw(&top.value)?),
        &[
            ("closure", &descendants),
            ("cte", &|sql, top| {
                sql.hits(
                    "WITH RECURSIVE t(n) AS (SELECT child FROM node JOIN edge ON parent=n WHERE id=?
                     UNION SELECT child FROM t JOIN edge ON parent=n)
                     SELECT size FROM t CROSS JOIN node USING(n)",
                    [&top.sql],
                )
            }),
        ],
    )?;

    let (nodes, rng) = (corpus.sample(|at| at > 0), &mut Rng::with_seed(5));
    let question = |&at: &usize| {
        let from = if rng.bool() { at } else { rng.usize(1..len) };
        let top = rng.choice(above(from)).filter(|&top| top != at)?;
        Some(((id(top), id(at)), above(at).contains(&top).into()))
    };
    arena.reads(
        session,
        "dag-reaches",
        &Vec::from_iter(nodes.iter().filter_map(question)),
        |snapshot, (top, node)| Ok(dag.with(snapshot).reaches(&top.value, &node.value)?.into()),
        &[
            ("closure", &|sql, (top, node)| closure_table::reaches(sql, top, node)),
            ("cte", &|sql, (top, node)| {
                sql.number(
                    "WITH RECURSIVE t(n) AS (SELECT n FROM node WHERE id=?2
                     UNION SELECT parent FROM t JOIN edge ON child=n)
                     SELECT EXISTS(SELECT 1 FROM t WHERE n=(SELECT n FROM node WHERE id=?1))",
                    (&top.sql, &node.sql),
                )
            }),
        ],
    )?;

    arena.reads(
        session,
        "graph-lookup",
        &Vec::from_iter(nodes.iter().map(|&at| (id(at), corpus.hits(above(at))))),
        |snapshot, node| {
            let lookup = doc! { "$graphLookup": {
                "from": NODES, "startWith": "$parents", "connectFromField": "parents",
                "connectToField": "_id", "as": "found",
            } };
            embedded::joined(snapshot, NODES, [doc! { "$match": { "_id": &node.bson } }, lookup])
        },
        &[
            ("closure", &|sql, node| {
                sql.hits(
                    "SELECT a.size FROM node t CROSS JOIN upward CROSS JOIN node a
                     WHERE t.id=? AND des=t.n AND anc<>des AND a.n=anc",
                    [&node.sql],
                )
            }),
            ("cte", &|sql, node| {
                sql.hits(
                    "WITH RECURSIVE t(n) AS (SELECT parent FROM node JOIN edge ON child=n WHERE id=?
                     UNION SELECT parent FROM t JOIN edge ON child=n)
                     SELECT size FROM t CROSS JOIN node USING(n)",
                    [&node.sql],
                )
            }),
        ],
    )?;

    // An edge is added and removed again, so each side sees the same graph however far it gets.
    // Reachability, asked after each change, shows that both took effect. The few nodes with large
    // subtrees are left out, as one of them would fill a trial.
    let new_edge = |&child: &usize| {
        let parent = rng.usize(..len);
        let apart =
            parent != child && !above(child).contains(&parent) && !above(parent).contains(&child);
        (apart && corpus.subtree(child).len() <= 1000).then_some(((id(child), id(parent)), 0b10))
    };
    arena.writes(
        session,
        "dag-edge",
        &Vec::from_iter(nodes.iter().filter_map(new_edge)),
        |(child, parent)| {
            let reaches = || dag.reaches(&parent.value, &child.value).map(u64::from);
            dag.link(&child.value, &parent.value)?;
            let linked = reaches()?;
            dag.unlink(&child.value, &parent.value)?;
            Ok(linked << 1 | reaches()?)
        },
        ("closure", &|sql, (child, parent)| {
            change_edge(sql, child, parent, 1)?;
            let linked = closure_table::reaches(sql, parent, child)?;
            change_edge(sql, child, parent, -1)?;
            Ok(linked << 1 | closure_table::reaches(sql, parent, child)?)
        }),
    )?;
    let (snapshot, mut sql) = (arena.db.snapshot(), Sql::new(&arena.connection));
    for (top, expected) in &subtrees {
        let ours = embedded::hits(dag.with(&snapshot).descendants_raw(&top.value)?)?;
        let answers = [ours, descendants(&mut sql, top)?];
        ensure!(answers == [*expected; 2], "the descendants of {} changed: {answers:x?}", top.text);
    }
    Ok(())
}
