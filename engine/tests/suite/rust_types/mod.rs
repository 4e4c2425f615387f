//! Users' own Rust types as fields, operands and ids.

mod agreement;
mod doc_macro;
mod keys;
mod operations;
mod rejections;

use serde::{Deserialize, Serialize};

/// A document with one field of the type under test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Wrapper<T> {
    value: T,
}

#[track_caller]
fn assert_error_contains<T>(result: cladedb::Result<T>, expected_parts: &[&str]) {
    let message = result.err().expect("the call must fail").to_string();
    for expected in expected_parts {
        assert!(message.contains(expected), "{message:?} does not contain {expected:?}");
    }
}
