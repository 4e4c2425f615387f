//! `clade shell`: the reading commands without their `DB`, and JSON commands as `exec` takes them.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use cladedb::Database;
use clap::Parser;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use super::{exec, explain, find, maintain, tree};
use crate::error::{CliError, Result};
use crate::terminal::{Output, escaped, print_diagnostic};

const JSON_HELP: &str = r#"A line that starts with { is a command as `clade exec` takes it:
  {"insert": "shop", "documents": [{"_id": "Books"}]}
JSON needs no quotes around it here, and may run over several lines."#;

#[derive(Parser)]
#[command(multicall = true, about = None, help_template = "{subcommands}{after-help}", after_help = JSON_HELP)]
enum Line {
    /// Print the documents that match a filter
    Find(find::Args),
    /// Draw a hierarchy
    Tree(tree::Args),
    /// Draw the plans of a query
    Explain(explain::Args),
    /// List the collections
    Collections,
    /// Show the sizes of collections and indexes
    Stats(maintain::Report),
    /// Verify the database
    Check(maintain::Report),
    /// Leave, as Ctrl-D does
    #[command(alias = "quit")]
    Exit,
}

pub fn run(db: &Database, out: &mut Output) -> Result {
    let mut editor = DefaultEditor::new().map_err(CliError::new)?;
    let is_interactive = io::stdin().is_terminal();
    let history = history_file().filter(|_| is_interactive);
    if let Some(history) = history.as_ref().filter(|history| history.exists()) {
        editor
            .load_history(history)
            .unwrap_or_else(|error| print_diagnostic(format_args!("history: {error}")));
    }
    if is_interactive {
        writeln!(out, "Type help for the commands, or exit.")?;
    }
    let (mut entry, mut failures) = (String::new(), 0);
    loop {
        out.flush()?;
        let prompt = if entry.is_empty() { "clade> " } else { "   ... " };
        match editor.readline(if is_interactive { prompt } else { "" }) {
            Ok(line) => entry.push_str(&line),
            Err(ReadlineError::Interrupted) => entry.clear(),
            Err(ReadlineError::Eof) if entry.is_empty() => break,
            Err(ReadlineError::Eof) => {
                return Err(CliError::new("the input ends inside a command"));
            }
            Err(error) => return Err(CliError::new(error)),
        }
        let Some(words) = split(&entry) else {
            entry.push('\n');
            continue;
        };
        if let Some(history) = &history {
            let saved =
                editor.add_history_entry(&entry).and_then(|_| editor.append_history(history));
            saved.unwrap_or_else(|error| print_diagnostic(format_args!("history: {error}")));
        }
        match perform(db, &std::mem::take(&mut entry), words, out) {
            Ok(true) => {}
            Ok(false) => break,
            Err(CliError::Message(message)) => {
                out.flush()?;
                print_diagnostic(message);
                failures += 1;
            }
            Err(_) => return Err(CliError::Unfinished),
        }
    }
    if failures > 0 && !is_interactive { Err(CliError::Unfinished) } else { Ok(()) }
}

fn history_file() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".clade_history"))
}

/// Returns whether to go on.
fn perform(db: &Database, entry: &str, words: Vec<String>, out: &mut Output) -> Result<bool> {
    if words.is_empty() {
        return Ok(true);
    }
    if entry.trim_start().starts_with('{') {
        return exec::reply(db, entry.as_bytes(), out).map(|()| true);
    }
    match Line::try_parse_from(words) {
        Ok(Line::Find(args)) => find::run(db, &args, out)?,
        Ok(Line::Tree(args)) => tree::run(db, &args, out)?,
        Ok(Line::Explain(args)) => explain::run(db, &args, out)?,
        Ok(Line::Stats(args)) => maintain::stats(db, &args, out)?,
        Ok(Line::Check(args)) => maintain::check(db, &args, out)?,
        Ok(Line::Collections) => {
            db.list_collection_names()
                .iter()
                .try_for_each(|name| writeln!(out, "{}", escaped(name)))?;
        }
        Ok(Line::Exit) => return Ok(false),
        Err(help) if !help.use_stderr() => writeln!(out, "{}", help.to_string().trim_end())?,
        Err(misuse) => return Err(misuse.into()),
    }
    Ok(true)
}

/// Splits at spaces, but not within quotes or a JSON object. `None` if one is still open.
fn split(entry: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut rest = entry.trim_start();
    while let Some(first) = rest.chars().next() {
        let (word, after) = match first {
            '\'' | '"' => rest[1..].split_once(first)?,
            '{' => {
                let mut values =
                    serde_json::Deserializer::from_str(rest).into_iter::<serde::de::IgnoredAny>();
                match values.next()? {
                    Ok(_) => rest.split_at(values.byte_offset()),
                    Err(error) if error.is_eof() => return None,
                    // The command that takes it will say what is wrong with it.
                    Err(_) => (rest, ""),
                }
            }
            _ => rest.split_once(char::is_whitespace).unwrap_or((rest, "")),
        };
        words.push(word.to_owned());
        rest = after.trim_start();
    }
    Some(words)
}
