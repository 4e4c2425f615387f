//! The integrity check and the size statistics, with their reports.

mod check;
mod stats;

pub(super) use check::check_integrity;
pub use check::{CheckReport, Problem};
pub(super) use stats::collect_stats;
pub use stats::{CollectionStats, IndexStats, Stats};
