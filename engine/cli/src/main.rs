//! `clade`, the command-line tool for cladedb databases: arguments and printing only.

mod commands;
mod error;
mod interrupt;
mod output_file;
mod query_args;
mod resolve;
mod terminal;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

use crate::commands::{changes, exec, explain, export, find, import, maintain, shell, tree};
use crate::error::{CliError, Result};
use crate::terminal::{Output, print_diagnostic};

const EXAMPLES: &str = r#"Examples:
  find /usr/share -printf '%s\t%p\n' |
    clade import db files - --format tsv --no-quotes --columns size,path --path path --rollup size
  clade tree db files --depth 2 --label name --sum size
  clade find db files '{"_id": {"$descendantOf": "/usr/share/doc"}}' --count"#;

/// An embedded document database for hierarchies
#[derive(Parser)]
#[command(name = "clade", version, after_help = EXAMPLES)]
enum Command {
    /// Load a file into a collection, all or nothing
    #[command(after_help = import::EXAMPLES)]
    Import(On<Box<import::Args>>),
    /// Write a collection as JSON Lines, JSON, nested JSON, CSV or BSON
    #[command(after_help = export::EXAMPLES)]
    Export(On<export::Args>),
    /// Draw a hierarchy, with descendant counts or sums
    #[command(after_help = tree::EXAMPLES)]
    Tree(On<tree::Args>),
    /// Print the documents that match a filter, one a line
    #[command(after_help = find::EXAMPLES)]
    Find(On<find::Args>),
    /// Run a query, and draw the chosen and the rejected plans
    #[command(after_help = explain::EXAMPLES)]
    Explain(On<explain::Args>),
    /// Print a collection's change feed, as replies or as commands that update a copy
    #[command(after_help = changes::EXAMPLES)]
    Changes(On<changes::Args>),
    /// Run one JSON command a line from standard input, and reply on one line to each
    #[command(after_help = exec::EXAMPLES)]
    Exec(On<Session>),
    /// Run commands at a prompt, with history and line editing
    Shell(On<Session>),
    /// Verify every page, and every index against the documents
    Check(On<maintain::Report>),
    /// Show the sizes of collections and indexes
    Stats(On<maintain::Report>),
    /// Copy a database, even while another process writes it
    Backup(On<maintain::Backup>),
    /// Rewrite a database, to return free space and restore the order of its documents
    Compact(On<maintain::Report>),
    /// Rebuild indexes from the documents
    Reindex(On<maintain::Reindex>),
    /// Print a script that completes commands and options in a shell
    #[command(after_help = "Example:\n  source <(clade completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(clap::Args)]
struct On<A: clap::Args> {
    /// The database's directory
    db: PathBuf,
    #[command(flatten)]
    args: A,
}

#[derive(clap::Args)]
struct Session {
    /// Open beside a process that writes, and refuse writes
    #[arg(long)]
    read_only: bool,
}

impl On<Session> {
    fn run(&self, session: impl FnOnce(&cladedb::Database) -> Result) -> Result {
        let db = if self.args.read_only {
            resolve::open_read_only(&self.db)?
        } else {
            cladedb::Database::open(&self.db)?
        };
        session(&db)?;
        Ok(db.close()?)
    }
}

fn run(command: Command, out: &mut Output) -> Result {
    if let Command::Import(_) | Command::Export(_) | Command::Backup(_) | Command::Compact(_) =
        command
    {
        interrupt::start_signal_thread()?;
    }
    match command {
        Command::Import(on) => import::run(&on.db, &on.args, out),
        Command::Export(on) => export::run(&on.db, &on.args, out),
        Command::Tree(on) => tree::run(&resolve::open_read_only(&on.db)?, &on.args, out),
        Command::Find(on) => find::run(&resolve::open_read_only(&on.db)?, &on.args, out),
        Command::Explain(on) => explain::run(&resolve::open_read_only(&on.db)?, &on.args, out),
        Command::Changes(on) => changes::run(&resolve::open_read_only(&on.db)?, &on.args, out),
        Command::Exec(on) => on.run(|db| exec::run(db, out)),
        Command::Shell(on) => on.run(|db| shell::run(db, out)),
        Command::Check(on) => maintain::check(&resolve::open_read_only(&on.db)?, &on.args, out),
        Command::Stats(on) => maintain::stats(&resolve::open_read_only(&on.db)?, &on.args, out),
        Command::Backup(on) => maintain::backup(&resolve::open_read_only(&on.db)?, &on.args, out),
        Command::Compact(on) => maintain::compact(&on.db, &on.args, out),
        Command::Reindex(on) => maintain::reindex(resolve::open_writable(&on.db)?, &on.args, out),
        Command::Completions { shell } => {
            // The generator panics if a write fails.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "clade", &mut script);
            Ok(out.write_all(&script)?)
        }
    }
}

fn main() -> ExitCode {
    let (outcome, failed) = match Command::try_parse() {
        Ok(command) => {
            let mut out = Output::new();
            let outcome = run(command, &mut out);
            (outcome.and(out.flush().map_err(CliError::from)), ExitCode::FAILURE)
        }
        Err(help) if !help.use_stderr() => help.exit(),
        Err(help) if help.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            help.exit()
        }
        Err(misuse) => (Err(misuse.into()), ExitCode::from(2)),
    };
    match outcome {
        Ok(()) | Err(CliError::PipeClosed) => ExitCode::SUCCESS,
        Err(CliError::Unfinished) => failed,
        Err(CliError::Message(message)) => {
            print_diagnostic(message);
            failed
        }
    }
}
