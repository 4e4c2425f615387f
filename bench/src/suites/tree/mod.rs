//! The rows of the tree index: cladedb with one collection and one index, against the best schema
//! of each peer for each row.

pub mod instance;

use anyhow::{Context, Result};

use crate::datasets::taxonomy::Node;
use crate::engines::tree::{Design, Schema};
use crate::harness::Session;
use crate::harness::report::COLUMNS;
use crate::harness::runner::{Candidate, Measurement, warmed};
use crate::workload::model::Model;
use crate::workload::operations::{Work, Workload};
use instance::Instance;

/// A timed row, with the least ratios of SQLite's and LMDB's time to cladedb's.
struct Row {
    name: &'static str,
    work: Work,
    faces: fn(Design) -> bool,
    targets: [f64; 2],
}

const fn row(name: &'static str, work: Work, faces: fn(Design) -> bool, targets: [f64; 2]) -> Row {
    Row { name, work, faces, targets }
}

const LOAD_TARGETS: [f64; 2] = [3.0, 1.2];

/// Reads come first, on trees that are as they were loaded.
const ROWS: [Row; 15] = [
    row("get", Work::Get, |_| true, [2.0, 2.0]),
    row("children", Work::Children, Design::is_tree, [2.0, 1.4]),
    row("subtree-100", Work::Subtree(100), Design::is_tree, [3.5, 2.2]),
    row("subtree-10k", Work::Subtree(10_000), Design::is_tree, [5.0, 2.2]),
    row("subtree-1m", Work::Subtree(1_000_000), Design::is_tree, [5.0, 2.2]),
    row("ancestors", Work::Ancestors, Design::is_tree, [5.0, 2.7]),
    row("is-ancestor", Work::IsAncestor, Design::is_tree, [2.5, 1.5]),
    row("lca", Work::Lca, Design::is_tree, [3.0, 2.0]),
    row("sum-1m", Work::Sum(1_000_000), Design::computes_sums, [40_000.0, 25_000.0]),
    row("insert", Work::Insert, Design::inserts, [2.0, 0.45]),
    row("insert-sync", Work::InsertSync, Design::inserts, [1.0, 3.0]),
    row("insert-sync-8", Work::InsertThreads(8), Design::inserts, [4.0, 8.0]),
    row("mixed", Work::Mixed, |design| design.is_tree() && design.inserts(), [6.0, 2.5]),
    row("move-10k-adjacency", Work::Move(10_000), Design::moves_a_parent, [0.6, 0.25]),
    row("move-10k", Work::Move(10_000), Design::moves_descendants, [3200.0, 450.0]),
];

pub fn row_names() -> impl Iterator<Item = &'static str> {
    ["load"].into_iter().chain(ROWS.iter().map(|row| row.name))
}

/// Runs the rows that were asked for, and returns each one's measurements.
pub fn run(session: &mut Session, nodes: &[Node]) -> Result<Vec<(&'static str, Vec<Measurement>)>> {
    let options = session.options;
    let rows: Vec<&Row> = ROWS.iter().filter(|row| options.wants(row.name)).collect();
    let mut schemas = Schema::list_selected(options);
    if !options.wants("load") {
        schemas.retain(|schema| rows.iter().any(|row| schema.enters(row.faces)));
    }
    let model = Model::new(nodes)?;
    session
        .report
        .begin_comparisons(&format!("The tree index, on {} nodes", nodes.len()), &COLUMNS);
    let mut instances = load(session, &schemas, nodes, &model)?;
    for (schema, instance) in schemas.iter().zip(&mut instances) {
        if let Some(time) = instance.peer.round_trip()? {
            session.report.round_trip(schema.candidate, time)?;
        } else if !rows.is_empty() {
            let touched = instance.warm(schema.design.is_tree());
            touched.with_context(|| schema.candidate.to_string())?;
        }
    }

    let mut results = Vec::new();
    for row in rows {
        let workload = Workload::new(row.work, &model)?;
        let entered = schemas.iter().zip(&mut instances).filter(|(s, _)| s.enters(row.faces));
        let (candidates, mut field): (Vec<Candidate>, Vec<_>) =
            entered.map(|(schema, instance)| (schema.candidate, instance)).unzip();
        let run_length =
            if row.work.writes() { options.run_length() } else { options.run_length().for_reads() };
        let measurements = run_length.run_benchmark(&candidates, |index, trial| {
            let mut run = || field[index].trial(&workload, trial);
            if row.work.writes() { run() } else { warmed(trial, run) }
        });
        let measurements = measurements.context(row.name)?;
        let note = match row.work {
            Work::Subtree(size) | Work::Sum(size) | Work::Move(size)
                if workload.size.abs_diff(size) > size / 4 =>
            {
                format!("on {} nodes, the nearest size that this tree has", workload.size)
            }
            _ => String::new(),
        };
        session.report.print_comparison(row.name, &measurements, &targets(row.targets), &note)?;
        results.push((row.name, measurements));
    }
    for (schema, instance) in schemas.iter().zip(&mut instances) {
        let verified = instance.verify(schema.design.is_tree());
        verified.with_context(|| format!("{} after its writes", schema.candidate))?;
    }
    Ok(results)
}

fn targets([sqlite, lmdb]: [f64; 2]) -> [(&'static str, f64); 2] {
    [("sqlite", sqlite), ("lmdb", lmdb)]
}

/// Loads every schema. That is the screening run of the `load` row, whose selected schemas load again.
fn load(
    session: &mut Session,
    schemas: &[Schema],
    nodes: &[Node],
    model: &Model,
) -> Result<Vec<Instance>> {
    let (mut instances, mut run_length) = (Vec::new(), session.options.run_length());
    if !session.options.wants("load") {
        run_length.rounds = 0;
    }
    let candidates: Vec<Candidate> = schemas.iter().map(|schema| schema.candidate).collect();
    let measurements = run_length.run_benchmark(&candidates, |index, trial| {
        let load = |dir: &_| schemas[index].load(dir, nodes, session.options);
        let (instance, time) = Instance::load(session.scratch.path(), model, load)?;
        if trial.round == 0 {
            instances.push(instance);
        }
        Ok(time.into())
    })?;
    if run_length.rounds > 0 {
        session.report.print_comparison("load", &measurements, &targets(LOAD_TARGETS), "")?;
    }
    Ok(instances)
}
