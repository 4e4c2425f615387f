//! `clade find`: prints the documents that match a filter.

use std::io::Write;

use cladedb::Database;

use super::explain;
use crate::error::Result;
use crate::query_args::QueryArgs;
use crate::resolve;
use crate::terminal::{Output, print_diagnostic};

pub const EXAMPLES: &str = r#"Examples:
  clade find db taxa '{"name": "Homo sapiens"}'
  clade find db taxa '{"_id": {"$descendantOf": 40674}, "rank": "genus"}' --count
  clade find db files --glob 'docs/**/*.{pdf,txt}' '{"size": {"$gt": 1000}}'
  clade find db taxa '{"_id": {"$ancestorOf": 9606}}' --sort '{"$tree": 1}' --project '{"name": 1}'"#;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    query: QueryArgs,
    /// Print only the number of matches
    #[arg(long)]
    count: bool,
    /// Print the plan as JSON; `clade explain` draws it
    #[arg(long, conflicts_with = "count")]
    explain: bool,
}

pub fn run(db: &Database, args: &Args, out: &mut Output) -> Result {
    let snapshot = db.snapshot();
    let collection = resolve::get_collection(&snapshot, &args.query.collection)?;
    let find = args.query.build_find(&collection)?;
    if args.explain {
        return explain::print(find.explain()?, true, out);
    }
    let mut matches = 0;
    if args.count {
        matches = find.count()?;
        writeln!(out, "{matches}")?;
    } else if args.query.project.is_some() {
        for document in find.run()? {
            out.document_line(document?)?;
            matches += 1;
        }
    } else {
        for document in find.run_raw()? {
            out.json_line(cladedb::DocRef::stored(&document?.to_bson_bytes()).into())?;
            matches += 1;
        }
    }
    if matches == 0 {
        out.flush()?;
        for field in &args.query.list_tested_fields()? {
            if let Some(note) = resolve::unknown_field(&collection, field)? {
                print_diagnostic(format_args!("note: {note}"));
            }
        }
    }
    Ok(())
}
