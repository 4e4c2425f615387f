//! An interval index over nested sets, against a table clustered on the left bound and an R-tree.

use anyhow::Result;
use cladedb::bson::doc;
use rusqlite::params;

use super::arena::{Arena, NODES, find, load_nodes};
use crate::datasets::corpus::Corpus;
use crate::engines::sql::insert_all;
use crate::harness::Session;

pub fn run(session: &mut Session, corpus: &Corpus) -> Result<()> {
    let upward = |at| {
        std::iter::successors(Some(at), |&at: &usize| corpus.records[at].parents.first().copied())
    };
    let bounds = |at: usize| {
        let left = 2 * (at + 1) - upward(at).count();
        (left as i32, (left + 2 * corpus.subtree(at).len() - 1) as i32)
    };
    let arena = Arena::new(
        session,
        corpus,
        |db| {
            let index = doc! { "key": { "left": "interval", "right": "interval" } };
            load_nodes(
                db,
                corpus,
                &[index],
                |at| doc! { "left": bounds(at).0, "right": bounds(at).1 },
            )
        },
        |connection| {
            connection.execute_batch(
                "CREATE TABLE node(lft INTEGER PRIMARY KEY, rgt INT, id, class TEXT, text TEXT, size INT)",
            )?;
            insert_all(
                connection,
                "node",
                corpus.records.iter().enumerate(),
                |(at, record), bind| {
                    let (left, right) = bounds(at);
                    bind(params![
                        left,
                        right,
                        record.id.sql,
                        record.class,
                        record.text,
                        record.size
                    ])
                },
            )?;
            Ok(connection.execute_batch(
                "CREATE VIRTUAL TABLE span USING rtree_i32(lft, low, high);
                 INSERT INTO span SELECT lft, lft, rgt FROM node;
                 CREATE INDEX by_right ON node(rgt)",
            )?)
        },
    )?;

    let case = |at| (bounds(at), corpus.hits(corpus.subtree(at)));
    arena.reads(
        session,
        "within",
        &Vec::from_iter(corpus.tops(100).into_iter().map(case)),
        |snapshot, &(left, right)| {
            find(snapshot, NODES, doc! { "left": { "$gte": left }, "right": { "$lte": right } })
        },
        &[
            ("clustered", &|sql, &bounds| {
                sql.hits("SELECT size FROM node WHERE lft BETWEEN ?1 AND ?2 AND +rgt<=?2", bounds)
            }),
            ("rtree", &|sql, &bounds| {
                sql.hits(
                    "SELECT size FROM span CROSS JOIN node USING(lft) WHERE low>=? AND high<=?",
                    bounds,
                )
            }),
        ],
    )?;

    let case = |at| (bounds(at), corpus.hits(upward(at)));
    arena.reads(
        session,
        "containing",
        &Vec::from_iter(corpus.sample(|_| true).into_iter().map(case)),
        |snapshot, &(left, right)| {
            find(snapshot, NODES, doc! { "left": { "$lte": left }, "right": { "$gte": right } })
        },
        &[
            ("rtree", &|sql, &bounds| {
                sql.hits(
                    "SELECT size FROM span CROSS JOIN node USING(lft) WHERE low<=? AND high>=?",
                    bounds,
                )
            }),
            ("index", &|sql, &bounds| {
                sql.hits("SELECT size FROM node WHERE lft<=? AND rgt>=?", bounds)
            }),
        ],
    )
}
