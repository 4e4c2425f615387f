//! Runs the commands in `tests/conformance`, and compares their replies with those recorded from
//! MongoDB and PouchDB. `docs/testing.md` describes the file format.

mod comparison;
mod normal_form;
mod ordered_json;

use std::fs::File;
use std::io::{BufRead, BufReader};

use cladedb::transfer::json;
use cladedb::{Database, DocRef, Durability, Options};
use flate2::read::GzDecoder;
use serde::Deserialize;
use serde_json::json;

use comparison::{Step, compare_reply};
use ordered_json::Json;

const MAX_REPORTED_FAILURES: usize = 10;

/// One line of a conformance file.
#[derive(Deserialize)]
struct Case {
    name: String,
    steps: Vec<Step>,
}

/// Runs `command` from JSON text to JSON text, as `clade exec` does.
fn execute_command(db: &Database, command: &Json) -> Json {
    let reply = match json::parse_raw(command.to_string().as_bytes()) {
        Ok(command) => db.run_command_raw(&command),
        Err(error) => {
            return serde_json::from_value(json!({ "ok": 0, "errmsg": error.to_string() }))
                .unwrap();
        }
    };
    let mut text = Vec::new();
    json::write(&mut text, DocRef::validate_wrapped(&reply).unwrap().into()).unwrap();
    serde_json::from_slice(&text)
        .unwrap_or_else(|error| panic!("malformed reply to {command}: {error}"))
}

/// Runs every case of `tests/conformance/{file_stem}.jsonl.gz` in one new database.
fn check_file(file_stem: &str) {
    let path = format!("{}/tests/conformance/{file_stem}.jsonl.gz", env!("CARGO_MANIFEST_DIR"));
    let db = Options::new().durability(Durability::Os).open_temporary().unwrap();
    let (mut step_count, mut failures) = (0, Vec::new());
    for line in BufReader::new(GzDecoder::new(File::open(&path).unwrap())).lines() {
        let Case { name, steps } = serde_json::from_str(&line.unwrap()).unwrap();
        step_count += steps.len();
        for (step_number, step @ Step { command, expect, .. }) in (1..).zip(&steps) {
            let reply = execute_command(&db, command);
            if let Err(reason) = compare_reply(step, &reply) {
                failures.push(format!(
                    "{name}, step {step_number}: {reason}\n  \
                     command  {command}\n  expected {expect}\n  actual   {reply}"
                ));
            }
        }
    }
    assert!(step_count > 0, "{path} has no steps");
    let failure_count = failures.len();
    failures.truncate(MAX_REPORTED_FAILURES);
    assert!(
        failure_count == 0,
        "{failure_count} of {step_count} steps failed:\n{}",
        failures.join("\n")
    );
    println!("{file_stem}: {step_count} steps passed");
}

#[cfg(feature = "collation")]
crate::support::define_file_tests! { check_file: collation, }

crate::support::define_file_tests! {
    check_file:
    aggregate,
    application,
    decimal,
    filter,
    index,
    patterns,
    projection,
    sort,
    update,
    views,
}

#[cfg(feature = "text")]
crate::support::define_file_tests! { check_file: text, }
