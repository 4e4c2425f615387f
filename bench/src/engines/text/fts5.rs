//! SQLite's FTS5, as an external-content table with the Porter stemmer.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::{Connection, params};

use super::TextEngine;
use crate::datasets::checksum::ONE;
use crate::datasets::corpus::Corpus;
use crate::datasets::text::{QueryKind, TextRequest};
use crate::engines::sql::{self, Sql, insert_all};
use crate::harness::files;
use crate::harness::runner::{Candidate, timed};

const LIST_MATCHES: &str =
    "SELECT size FROM search CROSS JOIN node ON n = search.rowid WHERE search MATCH ?";
/// Reads only the ten best rows of `node`.
const LIST_BEST: &str = "SELECT size FROM
    (SELECT rowid AS n FROM search WHERE search MATCH ? ORDER BY bm25(search) LIMIT 10)
    CROSS JOIN node USING(n)";
/// Scans the postings, and tests each against the subtree.
const FILTER_BY_SUBTREE: &str = "WITH RECURSIVE subtree(n) AS
    (SELECT ?2 UNION ALL SELECT node.n FROM subtree CROSS JOIN node ON parent = subtree.n)
    SELECT size FROM search CROSS JOIN node ON n = search.rowid
    WHERE search MATCH ?1 AND +search.rowid IN subtree";
/// Looks up each node of the subtree in the postings.
const PROBE_FROM_SUBTREE: &str = "WITH RECURSIVE subtree(n) AS
    (SELECT ?2 UNION ALL SELECT node.n FROM subtree CROSS JOIN node ON parent = subtree.n)
    SELECT size FROM subtree CROSS JOIN search ON search.rowid = subtree.n
    CROSS JOIN node ON node.n = subtree.n WHERE search MATCH ?1";

pub struct Fts5Text {
    connection: Connection,
    directory: PathBuf,
}

impl Fts5Text {
    pub fn load(directory: &Path, corpus: &Corpus) -> Result<Self> {
        let connection = sql::create(directory, |connection| {
            connection.execute_batch(
                "CREATE TABLE node(n INTEGER PRIMARY KEY, parent INT, size INT, id, text TEXT)",
            )?;
            insert_all(
                connection,
                "node",
                corpus.records.iter().enumerate(),
                |(position, record), bind| {
                    let parent = record.parents.first().map(|parent| *parent as u32);
                    bind(params![position as u32, parent, record.size, record.id.sql, record.text])
                },
            )?;
            Ok(connection.execute_batch("CREATE INDEX by_parent ON node(parent)")?)
        })?;
        connection.execute_batch("PRAGMA journal_mode=OFF")?;
        Ok(Self { connection, directory: directory.to_owned() })
    }
}

fn answer_request(sql: &mut Sql, schema: &str, request: &TextRequest) -> Result<u64> {
    let [first, second] = request.words;
    match request.kind {
        QueryKind::Count => sql.number("SELECT count(*) FROM search WHERE search MATCH ?", [first]),
        QueryKind::Term => sql.hits(LIST_MATCHES, [first]),
        QueryKind::And => sql.hits(LIST_MATCHES, [format!("{first} AND {second}")]),
        QueryKind::Phrase => sql.hits(LIST_MATCHES, [format!("\"{first} {second}\"")]),
        QueryKind::Top10 => Ok(sql.hits(LIST_BEST, [format!("{first} OR {second}")])? / ONE),
        QueryKind::Subtree => {
            let statement =
                if schema == "fts5-probe" { PROBE_FROM_SUBTREE } else { FILTER_BY_SUBTREE };
            sql.hits(statement, params![first, request.root as u32])
        }
    }
}

impl TextEngine for Fts5Text {
    fn list_candidates(&self, kind: QueryKind) -> Vec<Candidate> {
        let schemas: &[_] =
            if kind == QueryKind::Subtree { &["fts5", "fts5-probe"] } else { &["fts5"] };
        schemas.iter().map(|schema| Candidate { engine: "sqlite", schema }).collect()
    }

    fn rebuild_index(&mut self) -> Result<f64> {
        self.connection.execute_batch("DROP TABLE IF EXISTS search")?;
        files::sync(&self.directory)?;
        let build = || {
            // `hashsize` gives the build as much memory as cladedb's default budget.
            self.connection.execute_batch(
                "BEGIN;
                 CREATE VIRTUAL TABLE search
                     USING fts5(text, content=node, content_rowid=n, tokenize='porter unicode61');
                 INSERT INTO search(search, rank) VALUES('hashsize', 268435456);
                 INSERT INTO search(search) VALUES('rebuild');
                 COMMIT",
            )?;
            Ok(files::sync(&self.directory)?)
        };
        Ok(timed(build)?.1)
    }

    fn finish_index(&mut self) -> Result<u64> {
        self.connection.execute_batch("INSERT INTO search(search) VALUES('optimize')")?;
        Sql::new(&self.connection)
            .number("SELECT sum(pgsize) FROM dbstat WHERE name LIKE 'search%'", [])
    }

    fn answer_requests(&self, schema: &str, requests: &[&TextRequest]) -> Result<Vec<u64>> {
        Sql::new(&self.connection).transaction(|sql| {
            requests.iter().map(|request| answer_request(sql, schema, request)).collect()
        })
    }
}
