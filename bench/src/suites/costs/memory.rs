//! Peak heap, as the anonymous resident memory of a child process. The store keeps changed pages
//! in anonymous mappings, which a count of the allocator's bytes would miss.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cladedb::bson::{Document, doc};
use tempfile::TempDir;

use super::LARGE_IMPORT;
use crate::datasets::taxonomy;
use crate::datasets::taxonomy::Node;
use crate::engines::embedded;
use crate::engines::tree::clade::COLLECTION;
use crate::harness::Session;
use crate::harness::options::Options;
use crate::harness::report::{Limit, Unit};

/// The engine's default budget.
const BUDGET: f64 = (256 << 20) as f64;
const CHURN_WRITES: f64 = 200_000.0;

/// Runs a command, and returns the most anonymous memory that it had at any millisecond.
fn peak_of(command: &mut Command) -> Result<f64> {
    let errors = tempfile::NamedTempFile::new()?;
    let mut child = command.stdout(Stdio::null()).stderr(errors.reopen()?).spawn()?;
    let (path, mut peak) = (format!("/proc/{}/status", child.id()), 0.0);
    let status = loop {
        // A child that has exited keeps this file until it is waited for, but not this line.
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        let kilobytes =
            text.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
        peak = kilobytes
            .and_then(|number| number.trim().parse().ok())
            .map_or(peak, |kb| f64::max(peak, kb));
        match child.try_wait()? {
            Some(status) => break status,
            None => std::thread::sleep(Duration::from_millis(1)),
        }
    };
    ensure!(status.success(), "{command:?} failed: {}", std::fs::read_to_string(errors.path())?);
    ensure!(peak > 0.0, "cannot read RssAnon from {path}");
    Ok(peak * 1024.0)
}

/// `clade import` of the tree, and of ten copies of it side by side.
pub fn while_importing(session: &mut Session, nodes: &[Node]) -> Result<()> {
    let stride = nodes.last().map_or(0, |node| node.id);
    for (row, copies) in [("heap-import", 1), (LARGE_IMPORT, 10)] {
        if !session.options.wants(row) {
            continue;
        }
        let dir = TempDir::new_in(&session.scratch)?;
        let file = dir.path().join("rows.csv");
        let copy = |shift: u32| {
            let shifted = move |(id, parent, rank, name): (u32, Option<u32>, _, _)| {
                (id + shift, parent.map(|parent| parent + shift), rank, name)
            };
            nodes.iter().map(Node::cells).map(shifted)
        };
        taxonomy::write(&file, (0..copies).flat_map(|nth| copy(nth * stride)))?;
        let peak =
            peak_of(&mut embedded::import_command(&session.options.clade()?, dir.path(), &file))?;
        let rows = nodes.len() * copies as usize;
        let limit = Limit::AtMost(if copies == 1 { 256e6 } else { 64.0 * rows as f64 });
        session.report.cost(row, peak, Unit::Bytes, limit, &format!("importing {rows} rows"))?;
    }
    Ok(())
}

/// A process that runs [`churn`] on the database under `dir`.
pub fn at_work(session: &mut Session, dir: &Path) -> Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command
        .arg("--churn")
        .arg(dir)
        .args(["--length", &session.options.run_length().share.to_string()]);
    let note = "a scan, then random updates one by one and in one transaction";
    Ok(session.report.cost(
        "heap",
        peak_of(&mut command)?,
        Unit::Bytes,
        Limit::AtMost(BUDGET),
        note,
    )?)
}

/// Scans the tree, and changes documents all over it. It keeps no model, which would be counted.
pub fn churn(dir: &Path, options: &Options) -> Result<()> {
    let db = embedded::open(dir)?;
    let nodes = db.collection::<Document>(COLLECTION);
    let stride =
        (nodes.len()? as f64 / (CHURN_WRITES * options.run_length().share)).ceil() as usize;
    let mut ids = Vec::new();
    for node in nodes.find(doc! {}).run()?.step_by(stride.max(1)) {
        ids.push(node?.get_i32("_id")?);
    }
    fastrand::Rng::with_seed(9).shuffle(&mut ids);
    let grow = doc! { "$inc": { "size": 1 } };
    for id in &ids {
        nodes.update(id, &grow)?.then_some(()).context("a document is missing")?;
    }
    db.transaction(|txn| {
        ids.iter().try_for_each(|id| nodes.with(txn).update(id, &grow).map(drop))
    })?;
    Ok(db.close()?)
}
