//! The group `hierarchy`: what applications do with trees, on generated data.
//!
//! SQLite may cluster its rows in any way and may finish a query in the application, but it keeps
//! no precomputed answer: no inherited value, subtree total or exploded quantity.

mod drive;
mod pages;
mod parts;

use anyhow::Result;

use crate::harness::Session;

/// Rows that share their databases, and the function that builds those and runs them.
type Group = (&'static [&'static str], fn(&mut Session) -> Result<()>);

const GROUPS: [Group; 3] = [
    (&["natural-order", "glob", "inherited", "item-totals"], drive::run),
    (&["page-of-100", "page-of-1m"], pages::run),
    (&["explode"], parts::run),
];

/// The name of the data in each row's label.
const DATA_NAME: &str = "generated";

pub fn list_row_names() -> impl Iterator<Item = &'static str> {
    GROUPS.iter().flat_map(|group| group.0).copied()
}

pub fn run(session: &mut Session) -> Result<()> {
    session.report.begin_comparisons("Hierarchies as applications use them", &["sqlite"]);
    for (rows, run_group) in GROUPS {
        if session.options.wants_any(rows.iter().copied()) {
            run_group(session)?;
        }
    }
    Ok(())
}

/// Adds `value` to a checksum that depends on the order of the values.
#[inline]
fn extend_checksum(checksum: u64, value: u64) -> u64 {
    checksum.wrapping_mul(31).wrapping_add(value)
}
