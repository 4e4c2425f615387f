//! A prefix index over materialized paths, against a table clustered on them and one of segments.

use anyhow::Result;
use cladedb::bson::doc;
use rusqlite::params;

use super::arena::{Arena, NODES, create_node_table, find, load_nodes};
use crate::datasets::corpus::Corpus;
use crate::engines::sql::insert_all;
use crate::harness::Session;

pub fn run(session: &mut Session, corpus: &Corpus) -> Result<()> {
    let mut paths: Vec<String> = Vec::new();
    for record in &corpus.records {
        let above = record.parents.first().map_or("", |&parent| &paths[parent]);
        paths.push(format!("{above}/{}", record.id.text));
    }
    let below = |at| corpus.subtree(at).skip(1);
    let arena = Arena::new(
        session,
        corpus,
        |db| {
            let index = doc! { "key": { "path": "prefix" } };
            load_nodes(db, corpus, &[index], |at| doc! { "path": &paths[at] })
        },
        |connection| {
            create_node_table(connection, corpus)?;
            connection.execute_batch(
                "CREATE TABLE by_path(path TEXT PRIMARY KEY, id, class TEXT, text TEXT, size INT)
                   WITHOUT ROWID;
                 CREATE TABLE path(path TEXT, n INT, PRIMARY KEY(path, n)) WITHOUT ROWID;
                 CREATE TABLE segment(segment TEXT, n INT, PRIMARY KEY(segment, n)) WITHOUT ROWID",
            )?;
            let mut order: Vec<usize> = (0..paths.len()).collect();
            order.sort_unstable_by_key(|&at| &paths[at]);
            insert_all(connection, "by_path", order.iter(), |&at, bind| {
                let record = &corpus.records[at];
                bind(params![paths[at], record.id.sql, record.class, record.text, record.size])
            })?;
            insert_all(connection, "path", order.iter(), |&at, bind| {
                bind(params![paths[at], at as u32])
            })?;
            let segment = |at: usize| &corpus.records[at].id.text;
            order.sort_unstable_by_key(|&at| segment(at));
            let pairs = order.iter().flat_map(|&top| below(top).map(move |at| (top, at as u32)));
            insert_all(connection, "segment", Vec::from_iter(pairs).iter(), |&(top, at), bind| {
                bind(params![segment(top), at])
            })
        },
    )?;

    let tops = corpus.tops(100);
    arena.reads(
        session,
        "path-prefix",
        &Vec::from_iter(tops.iter().map(|&at| (&paths[at], corpus.hits(below(at))))),
        |snapshot, &path| find(snapshot, NODES, doc! { "path": { "$under": path } }),
        &[
            ("clustered", &|sql, path| {
                sql.hits("SELECT size FROM by_path WHERE path>?1||'/' AND path<?1||'0'", [path])
            }),
            ("index", &|sql, path| {
                sql.hits(
                    "SELECT size FROM path CROSS JOIN node USING(n)
                     WHERE path>?1||'/' AND path<?1||'0'",
                    [path],
                )
            }),
        ],
    )?;

    // The ids are letters and digits, so they stand for themselves in a regular expression.
    let plain = |at: &&usize| corpus.records[**at].id.text.chars().all(char::is_alphanumeric);
    let case = |&at: &usize| (&corpus.records[at].id.text, corpus.hits(below(at)));
    arena.reads(
        session,
        "path-segment",
        &Vec::from_iter(tops.iter().filter(plain).map(case)),
        |snapshot, segment| {
            find(snapshot, NODES, doc! { "path": { "$regex": format!("/{segment}/") } })
        },
        &[
            ("postings", &|sql, segment| {
                sql.hits(
                    "SELECT size FROM segment CROSS JOIN node USING(n) WHERE segment=?",
                    [segment],
                )
            }),
            ("scan", &|sql, segment| {
                sql.hits("SELECT size FROM by_path WHERE instr(path, '/'||?||'/')", [segment])
            }),
        ],
    )
}
