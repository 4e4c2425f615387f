//! The in-memory test harness, public as [`memory`](crate::memory). Only tests import it.

pub(crate) mod collection;
pub(crate) mod tables;
#[cfg(test)]
mod tests;
