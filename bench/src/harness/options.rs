//! The command line.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use super::runner::RunLength;

/// Measures cladedb beside its peers, and checks every answer.
#[derive(Parser)]
pub struct Options {
    /// A tree as CSV of `_id,parent,rank,name`, gzipped if its name ends in .gz [default: generated]
    #[arg(long, value_name = "FILE")]
    pub data: Option<PathBuf>,

    /// WordNet's senses as JSON Lines, gzipped if its name ends in .gz [default: generated]
    #[arg(long, value_name = "FILE")]
    pub wordnet: Option<PathBuf>,

    /// The size of the generated tree
    #[arg(long, default_value_t = 2_000_000, value_parser = tree_size(), conflicts_with = "data")]
    pub nodes: usize,

    /// The node count of the application rows
    #[arg(long, value_name = "NODES", default_value_t = 400_000, value_parser = tree_size())]
    pub app_nodes: usize,

    /// The feature rows use the subtree of the taxonomy that is nearest to this size
    #[arg(long, value_name = "NODES", default_value_t = 100_000, value_parser = tree_size())]
    pub sample: usize,

    /// Only these rows, or the groups app, live, tree, hierarchy, text, features and costs; with --wide, only these variants
    #[arg(long, value_name = "ROWS", value_delimiter = ',')]
    pub only: Vec<String>,

    /// Only these engines, such as cladedb,lmdb
    #[arg(long, value_delimiter = ',')]
    pub engines: Vec<String>,

    /// Only cladedb and these schemas of the tree rows, such as sqlite-sib,lmdb-pre
    #[arg(long, value_delimiter = ',')]
    pub schemas: Vec<String>,

    /// Only the schemas that are likely to win a row, and fewer rounds
    #[arg(long)]
    pub quick: bool,

    /// Scales the length of every trial: above 1 for a profile, and below it for a smoke test
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0)]
    pub length: f64,

    /// Prints a JSON object for each row, with times in nanoseconds
    #[arg(long)]
    pub json: bool,

    /// Prints the measurement of every schema, and not only each engine's best
    #[arg(long)]
    pub every_schema: bool,

    /// Draws scan speed against move cost, for every schema, as SVG
    #[arg(long, value_name = "FILE", conflicts_with = "wide")]
    pub chart: Option<PathBuf>,

    /// Runs cladedb alone over many kinds of data, with one factor changed at a time
    #[arg(long, conflicts_with_all = ["data", "wordnet", "engines", "schemas"])]
    pub wide: bool,

    /// The tree sizes of --wide. The other factors vary at the middle one
    #[arg(long, value_delimiter = ',', default_value = "1000,100000,10000000", value_parser = tree_size())]
    pub sizes: Vec<usize>,

    /// Where the databases go. It must be on a real disk for the syncs to mean anything
    #[arg(long, value_name = "DIR", default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/../target"))]
    pub dir: PathBuf,

    /// The directory in which servers.sh has started the servers
    #[cfg(feature = "servers")]
    #[arg(long, value_name = "DIR", default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/servers"))]
    pub servers: PathBuf,

    /// The `clade` binary [default: built with cargo]
    #[arg(long, value_name = "FILE")]
    clade: Option<PathBuf>,

    /// Scans and rewrites a database, as the child process whose memory the `heap` row watches
    #[arg(long, hide = true, value_name = "DB")]
    pub churn: Option<PathBuf>,
}

fn tree_size() -> clap::builder::RangedU64ValueParser<usize> {
    (100..=15_000_000).into()
}

impl Options {
    pub fn wants(&self, row: &str) -> bool {
        self.only.iter().any(|name| name == row)
    }

    pub fn wants_any<'a>(&self, rows: impl IntoIterator<Item = &'a str>) -> bool {
        rows.into_iter().any(|row| self.wants(row))
    }

    pub fn wants_engine(&self, engine: &str) -> bool {
        self.engines.is_empty() || self.engines.iter().any(|name| name == engine)
    }

    pub fn run_length(&self) -> RunLength {
        RunLength { rounds: if self.quick { 1 } else { 3 }, share: self.length }
    }

    /// The path of the `clade` binary. Unless one was given, this builds it, so it is never stale.
    pub fn clade(&self) -> Result<PathBuf> {
        if let Some(path) = &self.clade {
            return Ok(path.clone());
        }
        let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
        // With this crate too, the features unify as they did for it, and the engine is not rebuilt.
        let status = Command::new(env!("CARGO"))
            .args(["build", "--quiet", "--profile", profile, "--bin", "clade"])
            .args(["-p", "cladedb-cli", "-p", "cladedb-bench"])
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .status()
            .context("cannot run cargo to build `clade`; name the binary with --clade")?;
        ensure!(status.success(), "cannot build `clade`; name the binary with --clade");
        Ok(std::env::current_exe()?.with_file_name("clade"))
    }
}
