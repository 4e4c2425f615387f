//! The statements of an `insert`, `update` or `delete`, which succeed or fail one by one.
//!
//! A statement is all or nothing. A savepoint makes it copy every page that it changes, so a batch
//! first runs without any. If a statement then fails after a write, the command starts again, once,
//! with a savepoint for each statement.

use cladedb_index::{DocBuilder, Error, Result};

use super::arguments::CommandArguments;
use super::reply::CommandError;
use crate::write::StatementContext;

pub(super) struct StatementBatch {
    /// Whether the first error fails the command, as inside a `transaction`.
    is_strict: bool,
    uses_savepoints: bool,
    must_restart: bool,
}

impl StatementBatch {
    pub fn lenient() -> Self {
        Self { is_strict: false, uses_savepoints: false, must_restart: false }
    }

    pub fn strict() -> Self {
        Self { is_strict: true, ..Self::lenient() }
    }

    /// Whether the last attempt ended so that another can be made.
    pub fn take_restart(&mut self) -> bool {
        std::mem::take(&mut self.must_restart)
    }

    /// Runs `statements` as the command's `ordered` says, and returns the errors.
    pub fn run<S>(
        &mut self,
        writer: &mut StatementContext<'_>,
        command: CommandArguments<'_>,
        statements: &[S],
        mut run: impl FnMut(&mut StatementContext<'_>, usize, &S) -> Result<()>,
    ) -> Result<WriteErrors> {
        let is_ordered = command.flag("ordered")?.unwrap_or(true);
        let mut failures = Vec::new();
        for (index, statement) in statements.iter().enumerate() {
            let result = match self.uses_savepoints {
                true => writer.run_under_savepoint(|writer| run(writer, index, statement)),
                false => run(writer, index, statement),
            };
            if let Err(error) = result {
                if self.is_strict || !is_statement_error(&error) {
                    return Err(error);
                }
                if writer.check_usable().is_err() {
                    self.must_restart = !std::mem::replace(&mut self.uses_savepoints, true);
                    return Err(error);
                }
                failures.push(CommandError::from(&error).at(Some(index)));
            }
            if is_ordered && !failures.is_empty() {
                break;
            }
        }
        Ok(WriteErrors(failures))
    }
}

/// Whether other statements could succeed where this one failed.
fn is_statement_error(error: &Error) -> bool {
    !matches!(
        error,
        Error::Io { .. }
            | Error::Corrupt { .. }
            | Error::Inconsistent(_)
            | Error::WritesStopped(_)
            | Error::ForkedProcess
            | Error::TransactionAborted
            | Error::IndexUnavailable(_)
    )
}

pub(super) struct WriteErrors(Vec<CommandError>);

impl WriteErrors {
    pub fn append_to(self, reply: &mut DocBuilder) {
        if self.0.is_empty() {
            return;
        }
        reply.begin_array("writeErrors");
        for failure in self.0 {
            reply.begin_document("");
            failure.describe(reply);
            reply.end();
        }
        reply.end();
    }
}
