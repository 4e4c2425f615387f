//! The error type of every subcommand.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::path::Path;

pub type Result<T = ()> = std::result::Result<T, CliError>;

#[derive(Debug)]
pub enum CliError {
    Message(String),
    /// The reader of standard output closed the pipe.
    PipeClosed,
    /// The reader of standard output left while there was still input to act on.
    Unfinished,
}

impl CliError {
    pub fn new(message: impl Display) -> Self {
        Self::Message(message.to_string())
    }

    pub fn at(path: &Path, cause: impl Display) -> Self {
        Self::new(format_args!("{}: {cause}", path.display()))
    }
}

/// For writes to standard output. Errors of files go through [`CliError::at`].
impl From<io::Error> for CliError {
    fn from(error: io::Error) -> Self {
        if error.kind() == ErrorKind::BrokenPipe { Self::PipeClosed } else { Self::new(error) }
    }
}

impl From<cladedb::Error> for CliError {
    fn from(error: cladedb::Error) -> Self {
        match error {
            cladedb::Error::Io { source, .. } if source.kind() == ErrorKind::BrokenPipe => {
                Self::PipeClosed
            }
            error => Self::new(error),
        }
    }
}

/// Folds clap's several lines into one, without its usage summary.
impl From<clap::Error> for CliError {
    fn from(error: clap::Error) -> Self {
        let text = error.to_string();
        let lines = text.trim_start_matches("error: ").lines().map(str::trim);
        let lines =
            lines.take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
        let lines: Vec<_> = lines.filter(|line| !line.is_empty()).collect();
        Self::new(format_args!("{}; see --help", lines.join(" ")))
    }
}
