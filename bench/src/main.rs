//! Measures cladedb beside its peers. `README.md` has the rows, the schemas and the method.
//!
//! Imports run one way: `suites` -> `engines` -> `workload` -> `harness` -> `datasets`.

mod datasets;
mod engines;
mod harness;
mod suites;
mod workload;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use tempfile::TempDir;

use crate::datasets::generate::{self, Shape};
use crate::datasets::taxonomy;
use crate::engines::tree::Schema;
use crate::harness::options::Options;
use crate::harness::report::Report;
use crate::harness::{Session, chart};
use crate::suites::features::hierarchy;
use crate::suites::{application, costs, features, live, text, tree, wide};

fn main() -> Result<()> {
    let options = &parse_options()?;
    if let Some(database) = &options.churn {
        return costs::churn(database, options);
    }
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build, so its figures mean nothing. Use --release.");
    }
    let scratch = std::fs::create_dir_all(&options.dir)
        .and_then(|()| TempDir::with_prefix_in("bench-", &options.dir))
        .with_context(|| format!("cannot write in {}", options.dir.display()))?;
    let report = Report::new(options.json, options.every_schema);
    let mut session = Session { options, report, scratch };
    if options.wide {
        wide::run(&mut session)?;
    } else {
        let standalone_rows = Vec::from_iter(
            application::row_names()
                .chain(hierarchy::list_row_names())
                .chain(text::list_row_names())
                .chain(live::row_names()),
        );
        if options.only.iter().any(|row| !standalone_rows.contains(&row.as_str())) {
            run_taxonomy_suites(&mut session)?;
        }
        if options.wants_any(hierarchy::list_row_names()) {
            hierarchy::run(&mut session)?;
        }
        if options.wants_any(live::row_names()) {
            live::run(&mut session)?;
        }
        if options.wants_any(text::list_row_names()) {
            text::run(&mut session)?;
        }
        if options.wants_any(application::row_names()) {
            application::run(&mut session)?;
        }
    }
    Ok(session.report.finish()?)
}

/// Parses the arguments, rejects unknown names, and expands the groups in `only` to their rows.
fn parse_options() -> Result<Options> {
    let mut options = Options::parse();
    ensure!((1e-6..=1e3).contains(&options.length), "--length must be from 0.000001 to 1000");
    let candidates = Vec::from_iter(Schema::all().iter().map(|schema| schema.candidate));
    let mut engines = Vec::from_iter(candidates.iter().map(|candidate| candidate.engine.into()));
    engines.dedup();
    engines.extend(cfg!(feature = "tantivy").then(|| "tantivy".to_owned()));
    check_names("engine", &options.engines, &engines)?;
    let schemas = Vec::from_iter(candidates.iter().map(ToString::to_string));
    check_names("schema", &options.schemas, &schemas)?;

    let groups: Vec<(&str, Vec<&str>)> = if options.wide {
        vec![("wide", wide::variant_names().collect())]
    } else {
        vec![
            ("app", application::row_names().collect()),
            ("tree", tree::row_names().collect()),
            ("hierarchy", hierarchy::list_row_names().collect()),
            ("text", text::list_row_names().collect()),
            ("features", features::row_names().collect()),
            ("live", live::row_names().collect()),
            ("costs", costs::ROWS.to_vec()),
        ]
    };
    let mut known = vec![costs::LARGE_IMPORT.to_owned()];
    let selects_all = options.only.is_empty();
    for (group, rows) in groups {
        known.extend(rows.iter().chain([&group]).map(|&name| name.to_owned()));
        if selects_all || options.wants(group) {
            options.only.retain(|name| name != group);
            options.only.extend(rows.iter().map(|&row| row.to_owned()));
        }
    }
    check_names("row", &options.only, &known)?;
    if options.chart.is_some() {
        options.only.extend(chart::ROWS.map(String::from));
    }
    Ok(options)
}

fn check_names(kind: &str, given: &[String], known: &[String]) -> Result<()> {
    for name in given {
        ensure!(
            known.contains(name),
            "no {kind} is named {name:?}; choose from {}",
            known.join(", ")
        );
    }
    Ok(())
}

/// Runs the suites whose input is `--data`, or the generated tree that replaces it.
fn run_taxonomy_suites(session: &mut Session) -> Result<()> {
    let options = session.options;
    let nodes = match &options.data {
        Some(path) => taxonomy::read(path)?,
        None => generate::tree(Shape::Bushy, options.nodes),
    };
    // Read before any row runs, so that a bad file is refused at once.
    let corpora = features::corpora(options, &nodes)?;
    if options.wants_any(tree::row_names()) {
        let results = tree::run(session, &nodes)?;
        if let Some(path) = &options.chart {
            let svg = chart::draw(&results, nodes.len());
            std::fs::write(path, svg)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    for corpus in corpora {
        features::run(session, &corpus, &nodes)?;
    }
    costs::run(session, &nodes)
}
