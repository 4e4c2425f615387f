//! What cladedb costs in disk, memory and start-up, and how it bears ageing and concurrency.

mod deferring;
mod memory;
mod plans;
mod readers;

use anyhow::{Result, ensure};
use cladedb::bson::Document;
use tempfile::TempDir;

use super::tree::instance::Instance;
use crate::datasets::checksum::hit;
use crate::datasets::taxonomy::{Node, size_of};
use crate::engines::embedded;
use crate::engines::tree::clade::{COLLECTION, Clade, Interface, Variety};
use crate::harness::Session;
use crate::harness::files;
use crate::harness::report::{Limit, Unit};
use crate::harness::runner::{Candidate, Trial, quantile, timed};
use crate::workload::model::Model;
use crate::workload::operations::{Work, Workload};
pub use memory::churn;

pub const ROWS: [&str; 12] = [
    "disk",
    "empty",
    "open",
    "heap-import",
    "heap",
    "doc-query",
    "two-readers",
    "reader-beside-writer",
    "after-moves",
    "deferring",
    "plan-quality",
    "unit-costs",
];

/// A row that takes minutes on the taxonomy, and so runs only when it is named.
pub const LARGE_IMPORT: &str = "heap-import-10x";

/// The limit on disk, for a tree as large as the NCBI taxonomy.
const DISK_BYTES_PER_NODE: f64 = 220e6 / 2_609_295.0;

const READS: [(&str, Work); 7] = [
    ("get", Work::Get),
    ("children", Work::Children),
    ("subtree-100", Work::Subtree(100)),
    ("subtree-10k", Work::Subtree(10_000)),
    ("ancestors", Work::Ancestors),
    ("is-ancestor", Work::IsAncestor),
    ("lca", Work::Lca),
];

pub fn run(session: &mut Session, nodes: &[Node]) -> Result<()> {
    let options = session.options;
    if !options.wants_engine("cladedb")
        || !options.wants_any(ROWS.into_iter().chain([LARGE_IMPORT]))
    {
        return Ok(());
    }
    session.report.begin(&format!("Costs, on {} nodes", nodes.len()));
    let (model, scratch) = (Model::new(nodes)?, session.scratch.path().to_owned());
    let load = |interface| {
        let variety = Variety { interface, ..Variety::default() };
        let (mut loaded, _) =
            Instance::load(&scratch, &model, |dir| Clade::load(dir, nodes, variety))?;
        loaded.warm(true).and(Ok(loaded))
    };

    if options.wants_any(["disk", "open", "heap"]) {
        let dir = load(Interface::Typed)?.close();
        if options.wants("disk") {
            let limit = Limit::AtMost(DISK_BYTES_PER_NODE * nodes.len() as f64);
            let size = files::size(dir.path())? as f64;
            session.report.cost("disk", size, Unit::Bytes, limit, "with the tree index")?;
        }
        if options.wants("open") {
            open(session, &dir, nodes)?;
        }
        if options.wants("heap") {
            memory::at_work(session, dir.path())?;
        }
    }
    if options.wants("empty") {
        let dir = TempDir::new_in(&scratch)?;
        embedded::open(dir.path())?.close()?;
        let size = files::size(dir.path())? as f64;
        session.report.cost("empty", size, Unit::Bytes, Limit::AtMost(1e6), "an empty database")?;
    }
    memory::while_importing(session, nodes)?;

    if options.wants_any(["doc-query", "after-moves", "two-readers", "reader-beside-writer"]) {
        let mut fresh = load(Interface::Typed)?;
        if options.wants("doc-query") {
            doc_query(session, [&mut fresh, &mut load(Interface::Query)?])?;
        }
        if options.wants("after-moves") {
            after_moves(session, [&mut fresh, &mut load(Interface::Typed)?])?;
        }
        readers::run(session, &mut fresh)?;
    }
    if options.wants("deferring") {
        deferring::run(session)?;
    }
    if options.wants_any(["plan-quality", "unit-costs"]) {
        plans::run(session, nodes.len())?;
    }
    Ok(())
}

/// Opens a cleanly closed database and gets a document.
fn open(session: &mut Session, dir: &TempDir, nodes: &[Node]) -> Result<()> {
    let once = |node: &Node| {
        let ((_db, answer), time) = timed(|| {
            let db = embedded::open(dir.path())?;
            let snapshot = db.snapshot();
            let found = snapshot.collection::<Document>(COLLECTION).get_raw(node.id)?;
            Ok((db, found.map(embedded::hit).transpose()?))
        })?;
        ensure!(answer == Some(hit(size_of(node.id))), "wrong answer after opening");
        Ok(time)
    };
    let mut times =
        nodes.iter().step_by(nodes.len().div_ceil(15)).map(once).collect::<Result<Vec<_>>>()?;
    let (time, limit) = (quantile(&mut times, 0.5), Limit::AtMost(1e6));
    Ok(session.report.cost("open", time, Unit::Nanoseconds, limit, "and the first query")?)
}

/// Benchmarks two databases on a read, and returns the time of each.
fn compare(session: &Session, pair: &mut [&mut Instance; 2], work: Work) -> Result<[f64; 2]> {
    // As engines of their own, both reach the measurement.
    let candidates = ["first", "second"].map(|engine| Candidate { engine, schema: "cladedb" });
    let workloads = [Workload::new(work, &pair[0].model)?, Workload::new(work, &pair[1].model)?];
    let run_length = session.options.run_length().for_reads();
    let measurements = run_length
        .run_benchmark(&candidates, |side, trial| pair[side].trial(&workloads[side], trial))?;
    Ok([measurements[0].time, measurements[1].time])
}

fn times_note([first, second]: [f64; 2], than: &str) -> String {
    format!("{}, against {} {than}", Unit::Nanoseconds.show(second), Unit::Nanoseconds.show(first))
}

/// What `doc!` and the planner add to the typed call.
fn doc_query(session: &mut Session, mut pair: [&mut Instance; 2]) -> Result<()> {
    // A scan's measurement is for each document, which would hide the cost of its query.
    let whole = READS.into_iter().filter(|(_, work)| !matches!(work, Work::Subtree(_)));
    for (name, work) in whole.chain([("sum-1m", Work::Sum(1_000_000))]) {
        let times = compare(session, &mut pair, work)?;
        let (row, note) = (format!("doc-query/{name}"), times_note(times, "typed"));
        session.report.cost(
            &row,
            times[1] - times[0],
            Unit::Nanoseconds,
            Limit::AtMost(1e3),
            &note,
        )?;
    }
    Ok(())
}

/// Moves 100,000 subtrees at random, or fewer in a shortened run, and returns how many.
pub fn age(session: &Session, instance: &mut Instance) -> Result<usize> {
    let count = (100_000.0 * session.options.run_length().share.min(1.0)).ceil() as usize;
    let workload = Workload::new(Work::MoveAny, &instance.model)?;
    instance.run(&workload, Trial::WHOLE, count, 1e6)?;
    instance.verify(true)?;
    instance.warm(true).and(Ok(count))
}

fn after_moves(session: &mut Session, mut pair: [&mut Instance; 2]) -> Result<()> {
    let moves = age(session, pair[1])?;
    for (name, work) in READS {
        let times = compare(session, &mut pair, work)?;
        let (row, note) =
            (format!("after-moves/{name}"), times_note(times, &format!("before {moves} moves")));
        session.report.cost(&row, times[1] / times[0], Unit::Ratio, Limit::AtMost(2.0), &note)?;
    }
    Ok(())
}
