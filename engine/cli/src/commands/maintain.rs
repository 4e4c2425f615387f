//! `clade check`, `stats`, `backup`, `compact` and `reindex`.

use std::io::Write;
use std::path::{Path, PathBuf};

use cladedb::bson::{Document, doc};
use cladedb::{CheckReport, Database, Options, Stats};
use indicatif::HumanBytes;

use crate::error::{CliError, Result};
use crate::interrupt::{IncompletePaths, remove_on_signal};
use crate::resolve;
use crate::terminal::{FAINT, Output, STRONG, counted, escaped, spinner};

#[derive(clap::Args)]
pub struct Report {
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Backup {
    /// A directory that holds no database, which is created if need be
    dest: PathBuf,
}

#[derive(clap::Args)]
pub struct Reindex {
    /// The collection
    collection: String,
    /// The index's name; by default, every index
    index: Option<String>,
}

fn during<T>(activity: &'static str, work: impl FnOnce() -> T) -> T {
    let _spinner = spinner(activity);
    work()
}

pub fn check(db: &Database, args: &Report, out: &mut Output) -> Result {
    let report = during("checking", || db.check())?;
    let printed = print_check(&report, args.json, out);
    let Some(first) = report.problems.first() else { return printed };
    let remedy = if report.problems.iter().all(|problem| problem.is_repaired_by_opening) {
        "no data is lost"
    } else if report.problems.iter().all(|problem| problem.index.is_some()) {
        "`clade reindex` rebuilds an index"
    } else {
        "restore a backup, or rescue the documents with `clade export --salvage`"
    };
    let problems = counted(report.problems.len() as u64, "problem");
    Err(CliError::new(format_args!("{problems}, starting with: {first}; {remedy}")))
}

fn print_check(report: &CheckReport, as_json: bool, out: &mut Output) -> Result {
    if as_json {
        let problems = report.problems.iter().map(|problem| {
            doc! { "collection": &problem.collection, "index": &problem.index, "message": problem.error.to_string() }
        });
        let skipped = report
            .skipped_indexes
            .iter()
            .map(|(collection, index)| doc! { "collection": collection, "index": index });
        return out.document_line(doc! {
            "ok": report.is_ok(),
            "pages": report.pages as i64,
            "documents": report.documents as i64,
            "indexes": report.indexes as i64,
            "problems": problems.collect::<Vec<_>>(),
            "skippedIndexes": skipped.collect::<Vec<_>>(),
        });
    }
    for problem in &report.problems {
        writeln!(out, "{}", escaped(&problem.to_string()))?;
    }
    for (collection, index) in &report.skipped_indexes {
        writeln!(
            out,
            "not checked: index {index:?} of {collection:?} is behind, or its code is absent"
        )?;
    }
    Ok(writeln!(
        out,
        "{}: checked {}, {} and {}",
        if report.is_ok() { "ok" } else { "damaged" },
        counted(report.pages, "page"),
        counted(report.documents, "document"),
        counted(report.indexes, "index"),
    )?)
}

pub fn stats(db: &Database, args: &Report, out: &mut Output) -> Result {
    let stats = during("measuring", || db.stats())?;
    if args.json {
        return out.document_line(stats_document(&stats));
    }
    let size = |bytes| HumanBytes(bytes).to_string();
    for collection in &stats.collections {
        write!(out, "{:>11}  ", size(collection.bytes))?;
        out.styled(STRONG, escaped(&collection.name))?;
        writeln!(out, ", {}", counted(collection.documents, "document"))?;
        for (at, index) in collection.indexes.iter().enumerate() {
            let branch = if at + 1 < collection.indexes.len() { "├──" } else { "└──" };
            write!(out, "{:>11}  {branch} {}", size(index.bytes), escaped(&index.name))?;
            let state = if index.is_available { "" } else { ", behind or without its code" };
            out.styled(FAINT, format_args!(" ({}{state})", escaped(&index.kind)))?;
            writeln!(out)?;
        }
    }
    writeln!(
        out,
        "{:>11}  data file, of which {} is free",
        size(stats.file_bytes),
        size(stats.free_bytes)
    )?;
    Ok(writeln!(out, "{:>11}  commits in the log", size(stats.log_bytes))?)
}

fn stats_document(stats: &Stats) -> Document {
    let collections = stats.collections.iter().map(|collection| {
        let indexes = collection.indexes.iter().map(|index| {
            doc! { "name": &index.name, "kind": &index.kind, "bytes": index.bytes as i64, "available": index.is_available }
        });
        doc! {
            "name": &collection.name,
            "documents": collection.documents as i64,
            "bytes": collection.bytes as i64,
            "indexes": indexes.collect::<Vec<_>>(),
        }
    });
    doc! {
        "fileBytes": stats.file_bytes as i64,
        "freeBytes": stats.free_bytes as i64,
        "logBytes": stats.log_bytes as i64,
        "collections": collections.collect::<Vec<_>>(),
    }
}

pub fn backup(db: &Database, args: &Backup, out: &mut Output) -> Result {
    let new_paths = IncompletePaths::from_new_database(&args.dest);
    during("copying", || remove_on_signal(new_paths, || db.backup(&args.dest)))?;
    Ok(writeln!(out, "backed up to {}", escaped(&args.dest.to_string_lossy()))?)
}

pub fn compact(path: &Path, args: &Report, out: &mut Output) -> Result {
    let size = || -> Result<u64> { Ok(resolve::open_read_only(path)?.stats()?.file_bytes) };
    let (before, after) = during("compacting", || -> Result<_> {
        let before = size()?;
        remove_on_signal(IncompletePaths::from_compaction(path), || {
            Database::compact(path, &Options::new())
        })?;
        Ok((before, size()?))
    })?;
    if args.json {
        return out
            .document_line(doc! { "bytesBefore": before as i64, "bytesAfter": after as i64 });
    }
    Ok(writeln!(out, "compacted from {} to {}", HumanBytes(before), HumanBytes(after))?)
}

pub fn reindex(db: Database, args: &Reindex, out: &mut Output) -> Result {
    let indexes = resolve::get_collection(&db.snapshot(), &args.collection)?.list_indexes()?;
    let mut names: Vec<_> =
        indexes.iter().flat_map(|index| index.get_str("name")).map(String::from).collect();
    match &args.index {
        Some(wanted) if names.contains(wanted) => names.retain(|name| name == wanted),
        Some(wanted) => {
            let names = resolve::nearest_first(wanted, names).unwrap_or_default();
            return Err(CliError::new(format_args!(
                "there is no index {wanted:?}; the indexes are {names}"
            )));
        }
        None => {}
    }
    during("rebuilding", || {
        db.transaction(|txn| {
            let collection = txn.collection::<Document>(&args.collection);
            names.iter().try_for_each(|name| collection.rebuild_index(name))
        })
    })?;
    db.close()?;
    Ok(writeln!(out, "rebuilt {}", counted(names.len() as u64, "index"))?)
}
