//! `clade exec`: one command a line in, and one reply a line out.

use std::io::{self, BufRead, Read, Write};

use cladedb::bson::doc;
use cladedb::transfer::{MAX_LINE_BYTES, json};
use cladedb::{Database, DocRef};

use crate::error::{CliError, Result};
use crate::terminal::Output;

pub const EXAMPLES: &str = r#"Example:
  clade exec db <<'END'
  {"createIndexes": "shop", "indexes": [{"key": {"parent": "tree"}}]}
  {"insert": "shop", "documents": [{"_id": "Books"}, {"_id": "Poetry", "parent": "Books"}]}
  {"find": "shop", "filter": {"_id": {"$descendantOf": "Books"}}}
  END"#;

/// MongoDB's code for a command that cannot be parsed.
const FAILED_TO_PARSE: i32 = 9;

pub fn run(db: &Database, out: &mut Output) -> Result {
    let mut input = io::stdin().lock();
    let mut line = Vec::new();
    loop {
        line.clear();
        if input.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        let is_cut = line.len() > MAX_LINE_BYTES && !line.ends_with(b"\n");
        let command = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        let replied = if is_cut {
            refuse(
                &format!("the line is longer than the limit of {} MiB", MAX_LINE_BYTES >> 20),
                out,
            )
        } else if command.is_empty() {
            continue;
        } else {
            reply(db, command, out)
        };
        // Unlike a reader's, this work is left undone, so it must not pass for a success.
        match replied.and_then(|()| Ok(out.flush()?)) {
            Err(CliError::PipeClosed) => return Err(CliError::Unfinished),
            other => other?,
        }
        if is_cut {
            input.skip_until(b'\n')?;
        }
    }
}

pub fn reply(db: &Database, command: &[u8], out: &mut Output) -> Result {
    match json::parse_raw(command) {
        Ok(command) => out.json_line(DocRef::stored(&db.run_command_raw(&command)).into()),
        Err(error) => refuse(&error.to_string(), out),
    }
}

fn refuse(message: &str, out: &mut Output) -> Result {
    out.document_line(doc! { "ok": 0, "code": FAILED_TO_PARSE, "errmsg": message })
}
