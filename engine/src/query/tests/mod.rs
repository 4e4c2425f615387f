//! Tests of the query language on single documents.

mod expression;
mod filter;
mod projection;
mod regex;
mod sort;
mod update;

use bson::Document;
use cladedb_index::{DocBuilder, DocRef, Result};

use super::filter::{Filter, no_hierarchy};

/// Lends the encoded form of a document.
fn raw<R>(document: &Document, read: impl FnOnce(DocRef<'_>) -> R) -> R {
    read(DocRef::stored(&DocBuilder::encode(document).unwrap()))
}

fn parse_filter(filter: &Document) -> Result<Filter> {
    raw(filter, Filter::parse)
}

fn matches(filter: &Document, document: &Document) -> bool {
    raw(document, |document| parse_filter(filter)?.matches(document, &no_hierarchy)).unwrap()
}

fn position(filter: &Document, document: &Document) -> Option<usize> {
    raw(document, |document| parse_filter(filter)?.position(document, &no_hierarchy)).unwrap()
}

/// Compares types and field order too, which `Document` alone does not.
#[track_caller]
fn assert_same(found: &[u8], expected: &Document) {
    let found = DocRef::validate(found).unwrap();
    assert!(found.as_bytes() == expected.to_vec().unwrap(), "{found:?} is not {expected:?}");
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, cause: &str) {
    let message = outcome.err().map(|error| error.to_string());
    assert!(message.as_ref().is_some_and(|it| it.contains(cause)), "{message:?} lacks {cause:?}");
}

fn decimal(text: &str) -> bson::Decimal128 {
    text.parse().unwrap()
}
