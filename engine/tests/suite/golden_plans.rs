//! Runs the goldenscripts in `tests/explain`, which record the plan and the work of each query.
//!
//! A script line is `>` and a command in Extended JSON. A query prints its `explain` output without
//! the elapsed time. `UPDATE_GOLDENFILES=1` rewrites the recorded output.

use std::error::Error;
use std::fmt::Write;

use cladedb::bson::{Bson, Document};
use cladedb::transfer::json;
use cladedb::{Database, Durability, Options, doc};
use goldenscript::{Command, Context, Runner};

use crate::support::run;

const DOCUMENT_COUNT: i32 = 2000;

/// The items form a tree of fan-out 4 by `parent`, and a directed acyclic graph by `parents`.
fn create_item(id: i32) -> Document {
    let parents = if id < 8 { Vec::new() } else { vec![id / 4 - 1, id / 4] };
    doc! {
        "_id": id,
        "parent": (id > 0).then(|| (id - 1) / 4),
        "parents": parents,
        "path": format!("/{}/{}/{id}", id % 7, id % 11),
        "name": format!("item{:04}", id * 7 % DOCUMENT_COUNT),
        "color": id % 10,
        "size": id % 97,
        "tags": [id % 13, 13 + id % 17],
        "start": id * 3,
        "end": id * 3 + id % 50,
        "discount": (id % 40 == 0).then_some(id),
    }
}

/// Writes one line for each scalar, indented by its depth.
fn write_fields(output: &mut String, document: &Document, depth: usize) -> std::fmt::Result {
    let indent = "  ".repeat(depth);
    for (name, value) in document {
        match (name.as_str(), value) {
            ("executionTimeMicros" | "collection" | "ok", _) => {}
            ("queryPlanner", Bson::Document(fields)) => write_fields(output, fields, depth)?,
            ("steps", Bson::Array(steps)) => {
                for step in steps {
                    writeln!(output, "{indent}- {}", step.as_str().unwrap())?;
                }
            }
            ("rejectedPlans", Bson::Array(plans)) => {
                for plan in plans {
                    writeln!(output, "{indent}rejectedPlan:")?;
                    write_fields(output, plan.as_document().unwrap(), depth + 1)?;
                }
            }
            (_, Bson::Document(fields)) => {
                writeln!(output, "{indent}{name}:")?;
                write_fields(output, fields, depth + 1)?;
            }
            _ => writeln!(output, "{indent}{name}: {value}")?,
        }
    }
    Ok(())
}

struct ExplainRunner(Database);

impl Runner for ExplainRunner {
    type Command = Command;

    fn run(&mut self, command: &Command, _: &Context) -> Result<String, Box<dyn Error>> {
        let (command, mut output) = (json::parse(command.name.as_bytes())?, String::new());
        if command.contains_key("createIndexes") || command.contains_key("createView") {
            run(&self.0, command);
        } else {
            write_fields(&mut output, &run(&self.0, doc! { "explain": command }), 0)?;
        }
        Ok(output)
    }
}

fn check_script(file_stem: &str) {
    let db = Options::new().durability(Durability::Os).open_temporary().unwrap();
    db.collection::<Document>("items").insert_many((0..DOCUMENT_COUNT).map(create_item)).unwrap();
    let path = format!("{}/tests/explain/{file_stem}.goldenscript", env!("CARGO_MANIFEST_DIR"));
    goldenscript::run(&mut ExplainRunner(db), path).unwrap();
}

crate::support::define_file_tests! {
    check_script:
    closure_index,
    intersections,
    interval_index,
    ordered_index,
    pipelines,
    prefix_index,
    primary_index,
    sorts_and_limits,
    tree_index,
    unions,
}
