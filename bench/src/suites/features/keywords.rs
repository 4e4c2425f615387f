//! A multikey index over keywords, against a table of postings.

use std::collections::BTreeMap;

use anyhow::Result;
use cladedb::bson::doc;
use rusqlite::params;

use super::arena::{Arena, NODES, create_node_table, find, load_nodes};
use crate::datasets::corpus::Corpus;
use crate::engines::sql::insert_all;
use crate::harness::Session;

pub fn run(session: &mut Session, corpus: &Corpus) -> Result<()> {
    // A record's class is its common keyword.
    let keywords = |at: usize| {
        let record = &corpus.records[at];
        record.words.iter().filter(|word| **word != record.class).chain([&record.class])
    };
    let mut postings: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for at in 0..corpus.records.len() {
        keywords(at).for_each(|word| postings.entry(word).or_default().push(at));
    }
    let arena = Arena::new(
        session,
        corpus,
        |db| {
            let index = doc! { "key": { "words": 1 } };
            load_nodes(
                db,
                corpus,
                &[index],
                |at| doc! { "words": keywords(at).collect::<Vec<_>>() },
            )
        },
        |connection| {
            create_node_table(connection, corpus)?;
            connection.execute_batch(
                "CREATE TABLE keyword(word TEXT, n INT, PRIMARY KEY(word, n)) WITHOUT ROWID",
            )?;
            let pairs =
                postings.iter().flat_map(|(word, all)| all.iter().map(move |&at| (word, at)));
            insert_all(connection, "keyword", Vec::from_iter(pairs).iter(), |(word, at), bind| {
                bind(params![word, *at as u32])
            })
        },
    )?;

    let rare =
        |at: usize| keywords(at).find(|word| (2..=200).contains(&postings[word.as_str()].len()));
    let asked = corpus.sample(|at| rare(at).is_some());
    let pairs =
        || asked.iter().filter_map(|&at| Some((rare(at)?.as_str(), &*corpus.records[at].class)));

    let case = |(word, _)| (word, corpus.hits(postings[word].iter().copied()));
    arena.reads(
        session,
        "multikey",
        &pairs().map(case).collect::<Vec<_>>(),
        |snapshot, &word| find(snapshot, NODES, doc! { "words": word }),
        &[("postings", &|sql, word| {
            sql.hits("SELECT size FROM keyword CROSS JOIN node USING(n) WHERE word=?", [word])
        })],
    )?;

    let case = |(rare, common): (_, _)| {
        let both =
            postings[rare].iter().copied().filter(|&at| keywords(at).any(|word| word == common));
        ((rare, common), corpus.hits(both))
    };
    arena.reads(
        session,
        "all",
        &pairs().map(case).collect::<Vec<_>>(),
        |snapshot, &(rare, common): &(&str, &str)| {
            find(snapshot, NODES, doc! { "words": { "$all": [common, rare] } })
        },
        // SQLite is told which keyword is the rare one; cladedb has to find out.
        &[("postings", &|sql, &words| {
            sql.hits(
                "SELECT size FROM keyword rare CROSS JOIN keyword common USING(n)
                 CROSS JOIN node USING(n) WHERE rare.word=? AND common.word=?",
                words,
            )
        })],
    )
}
