//! The same data in cladedb and in SQLite, and the benchmarks between them.

use std::fmt::Debug;

use anyhow::{Context, Result, ensure};
use cladedb::bson::Document;
use cladedb::{Database, Snapshot};
use rusqlite::{Connection, params};
use tempfile::TempDir;

use crate::datasets::corpus::Corpus;
use crate::engines::embedded;
use crate::engines::sql;
use crate::engines::sql::{Sql, insert_all};
use crate::harness::Session;
use crate::harness::files;
use crate::harness::runner::{BatchTimer, Candidate, RunLength, Sample, Trial, warmed};

/// The collection that holds a corpus.
pub const NODES: &str = "nodes";

const TARGET: [(&str, f64); 1] = [("sqlite", 2.0)];

/// A query, and its right answer.
pub type Case<Q> = (Q, u64);

/// One of SQLite's schemas for a row, with the way it answers a query.
pub type SqlSide<'a, Q> = (&'static str, &'a dyn Fn(&mut Sql, &Q) -> Result<u64>);

/// Loads a corpus into cladedb. `more` gives the further fields of the record at a position.
pub fn load_nodes(
    db: &Database,
    corpus: &Corpus,
    indexes: &[Document],
    more: impl Fn(usize) -> Document,
) -> Result<()> {
    embedded::load(
        db,
        NODES,
        indexes,
        corpus.records.iter().enumerate(),
        |(at, record), document| {
            document.append("_id", record.id.value.as_ref());
            document.append_str("class", &record.class);
            document.append_str("text", &record.text);
            more(at).iter().try_for_each(|(name, value)| document.append_bson(name, value))?;
            embedded::append_int(document, "size", record.size);
            Ok(())
        },
    )
}

/// Loads a corpus into SQLite as nested sets: `n` is a position, and `last` ends its subtree. The
/// other tables refer to a node by `n`, which is cheaper than by its id.
pub fn create_node_table(connection: &Connection, corpus: &Corpus) -> Result<()> {
    connection.execute_batch(
        "CREATE TABLE node(n INTEGER PRIMARY KEY, last INT, id, class TEXT, text TEXT, size INT)",
    )?;
    insert_all(connection, "node", corpus.records.iter().enumerate(), |(at, record), bind| {
        let last = corpus.subtree(at).end as u32 - 1;
        bind(params![at as u32, last, record.id.sql, record.class, record.text, record.size])
    })?;
    Ok(connection.execute_batch("CREATE INDEX by_id ON node(id, last)")?)
}

/// Runs a row that was asked for, and prints it. `run` gives a trial to cladedb, which is candidate 0,
/// or to one of SQLite's schemas, which follow.
pub fn run_benchmark(
    session: &mut Session,
    (row, data): (&str, &str),
    run_length: RunLength,
    schemas: &[&'static str],
    note: &str,
    mut run: impl FnMut(usize, Trial) -> Result<Sample>,
) -> Result<()> {
    if !session.options.wants(row) {
        return Ok(());
    }
    let peers = schemas.iter().map(|&schema| Candidate { engine: "sqlite", schema });
    let all =
        [Candidate { engine: "cladedb", schema: "index" }].into_iter().chain(peers).enumerate();
    let (numbers, candidates): (Vec<_>, Vec<_>) =
        all.filter(|(_, candidate)| session.options.wants_engine(candidate.engine)).unzip();
    let measurements =
        run_length.run_benchmark(&candidates, |index, trial| run(numbers[index], trial));
    let measurements = measurements.context(row.to_owned())?;
    Ok(session.report.print_comparison(&format!("{row}/{data}"), &measurements, &TARGET, note)?)
}

pub struct Arena {
    pub db: Database,
    pub connection: Connection,
    data: &'static str,
    /// Those of cladedb and of SQLite.
    dirs: [TempDir; 2],
}

impl Arena {
    pub fn new(
        session: &Session,
        corpus: &Corpus,
        fill_cladedb: impl FnOnce(&Database) -> Result<()>,
        fill_sqlite: impl FnOnce(&Connection) -> Result<()>,
    ) -> Result<Self> {
        Self::with_data_name(session, corpus.name, fill_cladedb, fill_sqlite)
    }

    /// As [`new`](Self::new), for data that is not a corpus.
    pub fn with_data_name(
        session: &Session,
        data: &'static str,
        fill_cladedb: impl FnOnce(&Database) -> Result<()>,
        fill_sqlite: impl FnOnce(&Connection) -> Result<()>,
    ) -> Result<Self> {
        let dirs = [TempDir::new_in(&session.scratch)?, TempDir::new_in(&session.scratch)?];
        let db = embedded::open(dirs[0].path())?;
        fill_cladedb(&db)?;
        db.checkpoint()?;
        // No `ANALYZE`. The queries fix their own join order, and with statistics SQLite plans a
        // statement again for each new parameter, and scans where the closure table needs a seek.
        let connection = sql::create(dirs[1].path(), fill_sqlite)?;
        files::sync(dirs[1].path())?;
        Ok(Self { db, connection, data, dirs })
    }

    /// Benchmarks reads, which share a snapshot or a transaction for each batch.
    pub fn reads<Q: Debug>(
        &self,
        session: &mut Session,
        row: &str,
        cases: &[Case<Q>],
        ours: impl Fn(&Snapshot, &Q) -> Result<u64>,
        theirs: &[SqlSide<Q>],
    ) -> Result<()> {
        let schemas: Vec<_> = theirs.iter().map(|side| side.0).collect();
        let run_length = session.options.run_length().for_reads();
        run_benchmark(session, (row, self.data), run_length, &schemas, "", |candidate, trial| {
            warmed(trial, || {
                let mut timer = trial.start_timer(10_000, 0.08);
                run_cases(&mut timer, trial, cases, |queries, answers| match candidate {
                    0 => {
                        let snapshot = self.db.snapshot();
                        answer_all(queries, answers, |query| ours(&snapshot, query))
                    }
                    _ => Sql::new(&self.connection).transaction(|sql| {
                        answer_all(queries, answers, |query| theirs[candidate - 1].1(sql, query))
                    }),
                })?;
                Ok(timer.per(timer.done as u64))
            })
        })
    }

    /// Benchmarks writes that do not sync. A trial ends, on the clock, with a checkpoint and a sync.
    pub fn writes<Q: Debug>(
        &self,
        session: &mut Session,
        row: &str,
        cases: &[Case<Q>],
        ours: impl Fn(&Q) -> Result<u64>,
        (schema, theirs): SqlSide<Q>,
    ) -> Result<()> {
        let run_length = session.options.run_length();
        run_benchmark(session, (row, self.data), run_length, &[schema], "", |candidate, trial| {
            let (mut timer, mut sql) = (trial.start_timer(20_000, 0.6), Sql::new(&self.connection));
            run_cases(&mut timer, trial, cases, |queries, answers| match candidate {
                0 => answer_all(queries, answers, &ours),
                _ => answer_all(queries, answers, |query| theirs(&mut sql, query)),
            })?;
            timer.time(|| -> Result<()> {
                match candidate {
                    0 => self.db.checkpoint()?,
                    _ => sql::checkpoint(&self.connection)?,
                }
                Ok(files::sync(self.dirs[candidate].path())?)
            })?;
            Ok(timer.per(timer.done as u64))
        })
    }
}

fn answer_all<Q>(
    cases: &[&Case<Q>],
    answers: &mut Vec<u64>,
    mut answer: impl FnMut(&Q) -> Result<u64>,
) -> Result<()> {
    cases.iter().try_for_each(|case| answer(&case.0).map(|answer| answers.push(answer)))
}

/// Goes round the cases, from a place that depends on the round, and checks every answer.
fn run_cases<Q: Debug>(
    timer: &mut BatchTimer,
    trial: Trial,
    cases: &[Case<Q>],
    mut run: impl FnMut(&[&Case<Q>], &mut Vec<u64>) -> Result<()>,
) -> Result<()> {
    ensure!(!cases.is_empty(), "the data has nothing for this row to ask");
    while let Some(batch) = timer.next_batch() {
        let batch: Vec<_> =
            batch.map(|at| &cases[(trial.round * 20_277 + at) % cases.len()]).collect();
        let mut answers = Vec::with_capacity(batch.len());
        timer.time(|| run(&batch, &mut answers))?;
        for ((query, expected), answer) in batch.into_iter().zip(answers) {
            ensure!(
                answer == *expected,
                "wrong answer to {query:?}: {answer:#x}, and not {expected:#x}"
            );
        }
    }
    Ok(())
}

/// The answer of a `find` on a collection.
pub fn find(snapshot: &Snapshot, collection: &str, filter: Document) -> Result<u64> {
    embedded::hits(snapshot.collection::<Document>(collection).find(filter).run_raw()?)
}
