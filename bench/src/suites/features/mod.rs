//! The rows for everything but the tree index, each against SQLite's best schema for it.
//!
//! A query that finds documents reads the `size` of each, as a stand-in for using it. So SQLite
//! may cluster its rows in any way, but may not answer from a copy of `size` in an index.

mod arena;
mod closure_table;
mod dag;
pub mod hierarchy;
mod import;
mod intervals;
mod joins;
mod keywords;
mod paths;
mod plain;
mod views;

use anyhow::{Context, Result};

use crate::datasets::corpus::Corpus;
use crate::datasets::taxonomy::Node;
use crate::harness::Session;
use crate::harness::options::Options;

/// The size of WordNet, and so the most that its generated stand-in has.
pub const WORDNET_SENSES: usize = 82_115;

/// Rows that share their databases, and the function that builds those and runs them.
type Group = (&'static [&'static str], fn(&mut Session, &Corpus) -> Result<()>);

const GROUPS: [Group; 8] = [
    (&["multikey", "all"], keywords::run),
    (&["path-prefix", "path-segment"], paths::run),
    (&["within", "containing"], intervals::run),
    (&["dag-build", "dag-descendants", "dag-reaches", "graph-lookup", "dag-edge"], dag::run),
    (&["subtree-where", "items-under", "telemetry", "lookup"], joins::run),
    (&["view-range", "view-reduce"], views::run),
    (&["sort-limit"], plain::run_sorted),
    (&["filter", "sort-limit-scan", "update"], plain::run),
];

pub fn row_names() -> impl Iterator<Item = &'static str> {
    GROUPS.iter().flat_map(|group| group.0).copied().chain(["import"])
}

/// The data that these rows run on, if any was asked for.
pub fn corpora(options: &Options, nodes: &[Node]) -> Result<Vec<Corpus>> {
    if !options.wants_any(row_names()) {
        return Ok(Vec::new());
    }
    let wordnet = match &options.wordnet {
        Some(path) => Corpus::read_wordnet(path)?,
        None => Corpus::generate_wordnet(nodes.len().clamp(100, WORDNET_SENSES))?,
    };
    Ok(vec![wordnet, Corpus::of_taxonomy(nodes, options.sample)?])
}

/// Runs the rows on a corpus. `nodes` is the whole taxonomy, which the `import` row does not sample.
pub fn run(session: &mut Session, corpus: &Corpus, nodes: &[Node]) -> Result<()> {
    let (name, len) = (corpus.name, corpus.records.len());
    session
        .report
        .begin_comparisons(&format!("Other features, on {len} documents of {name}"), &["sqlite"]);
    for (rows, run) in GROUPS {
        if session.options.wants_any(rows.iter().copied()) {
            run(session, corpus).with_context(|| format!("{} on {name}", rows.join(", ")))?;
        }
    }
    if session.options.wants("import") {
        import::run(session, corpus, nodes)?;
    }
    Ok(())
}
