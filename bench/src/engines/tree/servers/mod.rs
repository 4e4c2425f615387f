//! The servers that `servers.sh` starts. They are reached on loopback, at the ports that it noted,
//! so nothing is contacted unless it has run.

mod mongodb;
mod postgres;

use anyhow::{Context, Result};

use super::{Design, Schema};
use crate::harness::options::Options;
use crate::harness::runner::{quantile, timed};
use mongodb::Mongo;
use postgres::Postgres;

pub const SCHEMAS: &[Schema] = &[
    Schema::new("mongodb", "graph", Design::Adjacency, |_, nodes, options| {
        Mongo::load(nodes, options, false)
    }),
    Schema::new("mongodb", "ancestors", Design::Descendants, |_, nodes, options| {
        Mongo::load(nodes, options, true)
    })
    .quick(),
    Schema::new("postgres", "ltree", Design::Descendants, |_, nodes, options| {
        Postgres::load(nodes, options)
    })
    .quick(),
];

/// Something that `servers.sh` noted in a file.
fn noted(options: &Options, name: &str) -> Result<String> {
    let path = options.servers.join(name);
    let text = std::fs::read_to_string(&path);
    let advice = || format!("cannot read {}; run bench/servers.sh start", path.display());
    Ok(text.with_context(advice)?.trim().to_owned())
}

/// A name for the table or the collection of one load.
fn fresh_name() -> String {
    format!("nodes_{:016x}", fastrand::u64(..))
}

fn median_time(mut request: impl FnMut() -> Result<()>) -> Result<Option<f64>> {
    let times = (0..1000).map(|_| timed(&mut request).map(|((), time)| time));
    Ok(Some(quantile(&mut times.collect::<Result<Vec<_>>>()?, 0.5)))
}
