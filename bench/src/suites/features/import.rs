//! `clade import` against the `sqlite3` shell's `.import`, from one CSV file to a durable database
//! with an index on the parent column.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use cladedb::bson::Document;
use tempfile::TempDir;

use super::arena;
use crate::datasets::corpus::{Corpus, Record};
use crate::datasets::taxonomy;
use crate::datasets::taxonomy::Node;
use crate::engines::embedded;
use crate::engines::sql::Sql;
use crate::harness::Session;
use crate::harness::files;
use crate::harness::runner::timed;

/// The shell, told to load as fast as it can. `key` is the type of an id.
fn sqlite_import(dir: &Path, key: &str) -> Command {
    let table =
        format!("CREATE TABLE node(id {key} PRIMARY KEY, parent {key}, rank TEXT, name TEXT)");
    let mut command = Command::new("sqlite3");
    command.current_dir(dir).args(["-bail", "-init", "/dev/null", "sqlite.db"]);
    command.arg("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA cache_size=-256000");
    command.args([&table, ".import --csv --skip 1 ../rows.csv node"]);
    command.arg("CREATE INDEX by_parent ON node(parent)");
    command
}

pub fn run(session: &mut Session, corpus: &Corpus, nodes: &[Node]) -> Result<()> {
    let home = TempDir::new_in(&session.scratch)?;
    let file = home.path().join("rows.csv");
    let (len, key) = if corpus.name == "taxonomy" {
        taxonomy::write(&file, nodes.iter().map(Node::cells))?;
        (nodes.len(), "INTEGER")
    } else {
        let mut by_id: Vec<&Record> = corpus.records.iter().collect();
        by_id.sort_unstable_by_key(|record| &record.id.text);
        let parent =
            |record: &Record| record.parents.first().map(|&at| &corpus.records[at].id.text);
        taxonomy::write(
            &file,
            by_id.into_iter().map(|r| (&r.id.text, parent(r), &r.class, &r.text)),
        )?;
        (corpus.records.len(), "TEXT")
    };
    files::sync(&file)?;

    let (clade, run_length) = (session.options.clade()?, session.options.run_length());
    let note = format!("of {len} rows");
    arena::run_benchmark(
        session,
        ("import", corpus.name),
        run_length,
        &["shell"],
        &note,
        |candidate, _| {
            let dir = TempDir::new_in(&home)?;
            let mut command = match candidate {
                0 => embedded::import_command(&clade, dir.path(), &file),
                _ => sqlite_import(dir.path(), key),
            };
            let program = command.get_program().to_owned();
            let (output, time) = timed(|| {
                let output = command
                    .output()
                    .with_context(|| format!("cannot run {}", program.display()))?;
                files::sync(dir.path())?;
                Ok(output)
            })?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            let stored = match candidate {
                0 => {
                    embedded::open(dir.path())?.collection::<Document>(embedded::IMPORTED).len()?
                }
                _ => Sql::new(&rusqlite::Connection::open(dir.path().join("sqlite.db"))?)
                    .number("SELECT count(*) FROM node INDEXED BY by_parent", [])?,
            };
            ensure!(stored == len as u64, "{stored} rows of {len} were imported");
            Ok(time.into())
        },
    )
}
