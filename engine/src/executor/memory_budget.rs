//! The limit on the heap usage of one operator.

use cladedb_index::{Error, Result};

/// A limit in bytes.
#[derive(Clone, Copy)]
pub(super) struct MemoryBudget(pub usize);

/// The operator whose usage is checked, which the error message names.
#[derive(Clone, Copy)]
pub(super) enum MemoryConsumer {
    RowSort,
    /// A pipeline stage or a part of one, by name.
    Stage(&'static str),
}

impl MemoryBudget {
    /// Returns [`Error::LimitExceeded`] if `used_bytes` exceeds the budget.
    #[inline]
    pub fn check_usage(self, consumer: MemoryConsumer, used_bytes: usize) -> Result<()> {
        if used_bytes <= self.0 { Ok(()) } else { Err(self.make_limit_error(consumer)) }
    }

    #[cold]
    fn make_limit_error(self, consumer: MemoryConsumer) -> Error {
        let (name, remedy) = match consumer {
            MemoryConsumer::RowSort => ("the sort", "add a limit or an index on the sort fields,"),
            MemoryConsumer::Stage(name) => (name, "narrow the input"),
        };
        Error::LimitExceeded(format!(
            "{name} exceeded the memory budget of {} bytes; {remedy} or raise the budget",
            self.0
        ))
    }
}
