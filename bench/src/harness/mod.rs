//! What every suite shares: the options, the timing method and the output.

pub mod chart;
pub mod files;
pub mod options;
pub mod report;
pub mod runner;

use tempfile::TempDir;

use self::options::Options;
use self::report::Report;

/// The state of one run.
pub struct Session<'a> {
    pub options: &'a Options,
    pub report: Report,
    /// Holds every database, and is removed at the end.
    pub scratch: TempDir,
}
