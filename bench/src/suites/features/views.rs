//! A view from (class, text) to size, against a covering index on the same columns.

use anyhow::{Context, Result};
use cladedb::bson::{Document, bson, doc};
use cladedb::{Grouping, ValueRef};

use super::arena::{Arena, NODES, create_node_table, load_nodes};
use crate::datasets::checksum::hit;
use crate::datasets::corpus::Corpus;
use crate::harness::Session;

const ROWS_IN_RANGE: usize = 100;

pub fn run(session: &mut Session, corpus: &Corpus) -> Result<()> {
    let arena = Arena::new(
        session,
        corpus,
        |db| {
            load_nodes(db, corpus, &[], |_| doc! {})?;
            let rule = doc! { "key": ["$class", "$text"], "value": "$size" };
            let nodes = db.collection::<Document>(NODES);
            nodes.ensure_view("sizes", doc! { "reduce": "sum", "emit": [rule] })?;
            Ok(())
        },
        |connection| {
            create_node_table(connection, corpus)?;
            Ok(connection.execute_batch("CREATE INDEX sizes ON node(class, text, size)")?)
        },
    )?;
    let view = arena.db.collection::<Document>(NODES).view("sizes");
    let read = |value: ValueRef| value.as_f64().map(|value| hit(value as u32)).context("no value");

    let key = |at: usize| (&*corpus.records[at].class, &*corpus.records[at].text);
    let mut order: Vec<usize> = (0..corpus.records.len()).collect();
    order.sort_unstable_by_key(|&at| key(at));
    let case = |start: usize| {
        let (class, first) = key(order[start]);
        let in_class = order[start..].iter().take(ROWS_IN_RANGE).map(|&at| key(at));
        let last = in_class.take_while(|key| key.0 == class).last().map_or(first, |key| key.1);
        let from = order.partition_point(|&at| key(at) < (class, first));
        let to = order.partition_point(|&at| key(at) <= (class, last));
        ((class, first, last), corpus.hits(order[from..to].iter().copied()))
    };
    arena.reads(
        session,
        "view-range",
        &Vec::from_iter(corpus.sample(|_| true).into_iter().map(case)),
        |snapshot, &(class, first, last)| {
            let view = view.with(snapshot);
            let query = view.query().start_key(bson!([class, first])).end_key(bson!([class, last]));
            query.rows_raw()?.map(|row| read(row?.value)).sum()
        },
        &[("covering", &|sql, &range| {
            sql.hits("SELECT size FROM node WHERE class=? AND text BETWEEN ? AND ?", range)
        })],
    )?;

    let groups = order.chunk_by(|&a, &b| key(a).0 == key(b).0);
    let sums = groups.map(|group| hit(group.iter().map(|&at| corpus.records[at].size).sum()));
    arena.reads(
        session,
        "view-reduce",
        &[((), sums.sum())],
        |snapshot, ()| {
            let groups = view.with(snapshot).query().reduce_raw(Grouping::Level(1))?;
            groups.map(|group| read(group?.1.as_ref())).sum()
        },
        &[("covering", &|sql, ()| {
            sql.hits("SELECT sum(size), class FROM node GROUP BY class", [])
        })],
    )
}
