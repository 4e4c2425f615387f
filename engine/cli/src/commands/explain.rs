//! `clade explain`: the planner's report, drawn.

use std::io::Write;

use cladedb::Database;
use cladedb::bson::{Bson, Document};

use crate::error::Result;
use crate::query_args::QueryArgs;
use crate::resolve;
use crate::terminal::{FAINT, Output, STRONG, counted, escaped};

pub const EXAMPLES: &str = r#"Example:
  clade explain db taxa '{"_id": {"$descendantOf": 40674}, "rank": "genus"}'"#;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    query: QueryArgs,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(db: &Database, args: &Args, out: &mut Output) -> Result {
    let snapshot = db.snapshot();
    let collection = resolve::get_collection(&snapshot, &args.query.collection)?;
    print(args.query.build_find(&collection)?.explain()?, args.json, out)
}

pub fn print(report: Document, as_json: bool, out: &mut Output) -> Result {
    let (Ok(planner), Ok(run), false) =
        (report.get_document("queryPlanner"), report.get_document("executionStats"), as_json)
    else {
        return out.document_line(report);
    };
    if let Ok(plan) = planner.get_document("winningPlan") {
        draw_plan("chosen", plan, out)?;
    }
    for plan in items(planner, "rejectedPlans").filter_map(Bson::as_document) {
        draw_plan("rejected", plan, out)?;
    }
    Ok(writeln!(
        out,
        "returned {}; examined {} and {} in {:.3} ms",
        counted(number(run, "nReturned"), "document"),
        counted(number(run, "totalKeysExamined"), "key"),
        counted(number(run, "totalDocsExamined"), "document"),
        number(run, "executionTimeMicros") as f64 / 1000.0,
    )?)
}

fn draw_plan(verdict: &str, plan: &Document, out: &mut Output) -> Result {
    out.styled(STRONG, verdict)?;
    let (rows, cost) =
        (counted(number(plan, "estimatedRows"), "row"), number(plan, "estimatedCost"));
    out.styled(FAINT, format_args!(" (about {rows}, cost {cost})"))?;
    writeln!(out)?;
    let mut steps =
        items(plan, "steps").chain(plan.get("note")).filter_map(Bson::as_str).peekable();
    while let Some(step) = steps.next() {
        let branch = if steps.peek().is_some() { "├──" } else { "└──" };
        writeln!(out, "{branch} {}", escaped(step))?;
    }
    Ok(writeln!(out)?)
}

fn items<'d>(document: &'d Document, field: &str) -> impl Iterator<Item = &'d Bson> {
    document.get_array(field).into_iter().flatten()
}

fn number(document: &Document, field: &str) -> u64 {
    document.get_i64(field).map_or(0, i64::unsigned_abs)
}
