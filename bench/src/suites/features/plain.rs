//! What any database does: an unindexed filter, a sort with a limit, and a conditional update.

use std::cell::Cell;

use anyhow::{Result, ensure};
use cladedb::Snapshot;
use cladedb::bson::{Document, doc};
use rusqlite::params;

use super::arena::{Arena, NODES, find, load_nodes};
use crate::datasets::corpus::Corpus;
use crate::engines::embedded;
use crate::engines::sql::{Sql, insert_all};
use crate::harness::Session;

const LIMIT: usize = 20;
const COPIES: i32 = 1_000_000_000;

pub fn run(session: &mut Session, corpus: &Corpus) -> Result<()> {
    // One record in ten has no copy to check out, and the others never run out.
    let available = |at: usize| if at.is_multiple_of(10) { 0 } else { COPIES };
    let arena = Arena::new(
        session,
        corpus,
        |db| {
            let index = doc! { "key": { "text": 1 } };
            load_nodes(db, corpus, &[index], |at| doc! { "available": available(at) })
        },
        |connection| {
            let (key, rowid) = match corpus.records[0].id.sql {
                rusqlite::types::Value::Integer(_) => ("INTEGER", ""),
                _ => ("TEXT", "WITHOUT ROWID"),
            };
            connection.execute_batch(&format!(
                "CREATE TABLE node(id {key} PRIMARY KEY, size INT, available INT, class TEXT, text TEXT)
                 {rowid}"
            ))?;
            let mut by_id: Vec<_> = corpus.records.iter().enumerate().collect();
            by_id.sort_unstable_by_key(|(_, record)| &record.id.value);
            insert_all(connection, "node", by_id.into_iter(), |(at, record), bind| {
                bind(params![record.id.sql, record.size, available(at), record.class, record.text])
            })?;
            Ok(connection.execute_batch("CREATE INDEX by_text ON node(text)")?)
        },
    )?;
    let (records, sample) = (&corpus.records, corpus.sample(|_| true));

    let case = |&at: &usize| {
        let class = &records[at].class;
        let matches = |&at: &usize| records[at].size < 10 && records[at].class == *class;
        (class, corpus.hits((0..records.len()).filter(matches)))
    };
    arena.reads(
        session,
        "filter",
        &Vec::from_iter(sample.iter().take(20).map(case)),
        |snapshot, &class| find(snapshot, NODES, doc! { "size": { "$lt": 10 }, "class": class }),
        &[("scan", &|sql, class| {
            sql.hits("SELECT size FROM node WHERE size<10 AND class=?", [class])
        })],
    )?;

    let mut order: Vec<usize> = (0..records.len()).collect();
    order.sort_unstable_by_key(|&at| std::cmp::Reverse(records[at].size));
    arena.reads(
        session,
        "sort-limit-scan",
        &[((), corpus.hits(order.into_iter().take(LIMIT)))],
        |snapshot, ()| sorted(snapshot, doc! {}, doc! { "size": -1 }),
        &[("scan", &|sql, ()| sql.hits("SELECT size FROM node ORDER BY size DESC LIMIT 20", []))],
    )?;

    let nodes = arena.db.collection::<Document>(NODES);
    let checked_out = [Cell::new(0), Cell::new(0)];
    let tally = |side: usize, changed: u64| {
        checked_out[side].update(|total| total + changed);
        changed
    };
    let mut cases =
        Vec::from_iter((0..records.len()).map(|at| (&records[at].id, (available(at) > 0).into())));
    fastrand::Rng::with_seed(8).shuffle(&mut cases);
    arena.writes(
        session,
        "update",
        &cases,
        |id| {
            let filter = doc! { "_id": &id.bson, "available": { "$gt": 0 } };
            let result = nodes.update_one(filter, doc! { "$inc": { "available": -1 } })?;
            Ok(tally(0, result.modified_count))
        },
        ("update", &|sql, id| {
            const UPDATE: &str = "UPDATE node SET available=available-1 WHERE id=? AND available>0";
            Ok(tally(1, sql.execute(UPDATE, [&id.sql])? as u64))
        }),
    )?;
    let at_first: u64 = (0..records.len()).map(|at| available(at) as u64).sum();
    let left = |node: cladedb::Result<Document>| Ok(node?.get_i32("available")? as u64);
    let ours = nodes.find(doc! {}).run()?.map(left).sum::<Result<u64>>()?;
    let theirs = Sql::new(&arena.connection).number("SELECT sum(available) FROM node", [])?;
    ensure!(
        [at_first - ours, at_first - theirs] == checked_out.map(Cell::into_inner),
        "an update was lost"
    );
    Ok(())
}

/// The next few by an indexed field, with the documents of both sides clustered on that field.
pub fn run_sorted(session: &mut Session, corpus: &Corpus) -> Result<()> {
    let (records, sample) = (&corpus.records, corpus.sample(|_| true));
    // Among equal texts any may come first, so only limits that fall between two texts are asked.
    let mut order: Vec<usize> = (0..records.len()).collect();
    order.sort_by_key(|&at| &records[at].text);
    let index = doc! { "key": { "text": 1 }, "clustered": true };
    let arena = Arena::new(
        session,
        corpus,
        |db| load_nodes(db, corpus, &[index], |_| doc! {}),
        |connection| {
            connection.execute_batch(
                "CREATE TABLE node(text TEXT, n INT, size INT, id, class TEXT, PRIMARY KEY(text, n))
                 WITHOUT ROWID",
            )?;
            insert_all(connection, "node", order.iter(), |&at, bind| {
                let record = &records[at];
                bind(params![record.text, at as u32, record.size, record.id.sql, record.class])
            })
        },
    )?;
    let case = |&at: &usize| {
        let from = &records[at].text;
        let page = order[order.partition_point(|&at| records[at].text < *from)..].get(..=LIMIT)?;
        let clean_cut = records[page[LIMIT - 1]].text != records[page[LIMIT]].text;
        clean_cut.then(|| (from, corpus.hits(page[..LIMIT].iter().copied())))
    };
    arena.reads(
        session,
        "sort-limit",
        &Vec::from_iter(sample.iter().filter_map(case)),
        |snapshot, &from| sorted(snapshot, doc! { "text": { "$gte": from } }, doc! { "text": 1 }),
        &[("clustered", &|sql, from| {
            sql.hits("SELECT size FROM node WHERE text>=? ORDER BY text LIMIT 20", [from])
        })],
    )
}

fn sorted(snapshot: &Snapshot, filter: Document, sort: Document) -> Result<u64> {
    let nodes = snapshot.collection::<Document>(NODES);
    embedded::hits(nodes.find(filter).sort(sort).limit(LIMIT as u64).run_raw()?)
}
