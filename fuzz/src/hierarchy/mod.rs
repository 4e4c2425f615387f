//! Edits of a tree index or a closure index, against a naive model and the integrity check.

mod closure;
mod tree;

use bson::Document;
use cladedb::{Cursor, Result};
use cladedb_generators::Input;

fn ids(documents: Result<Cursor<Document>>) -> Vec<i32> {
    documents.unwrap().map(|document| document.unwrap().get_i32("_id").unwrap()).collect()
}

/// Runs one input, and panics if it exposes a fault.
pub fn run(bytes: &[u8]) {
    let input = &mut Input::new(bytes);
    let db = crate::options().open_temporary().unwrap();
    let edit = if input.read_value() { tree::run } else { closure::run };
    edit(&db, input).unwrap();
    crate::assert_sound(&db);
}

/// Generates the initial corpus.
pub fn seeds() -> Vec<Vec<u8>> {
    crate::noise(48, 192)
}
