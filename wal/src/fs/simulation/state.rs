//! The state that a simulated disk shares with its open files, and the injection of faults.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use fastrand::Rng;

use super::fault::{Fault, Operation};
use super::names::Namespace;

pub struct DiskState {
    pub rng: Rng,
    pub names: Namespace,
    pub scheduled_fault: Option<ScheduledFault>,
    /// The fault in force since the last restart, if it is one that lasts.
    pub condition: Option<Fault>,
    pub struck: Option<(Operation, PathBuf)>,
    pub is_read_only: bool,
    pub open_handles: usize,
}

pub struct ScheduledFault {
    pub fault: Fault,
    pub only: Option<Operation>,
    pub skip_count: u32,
}

/// How an operation goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OperationOutcome {
    Succeeds,
    /// It fails, after any part of its work.
    Fails(Fault),
}

impl OperationOutcome {
    pub fn into_result(self) -> io::Result<()> {
        match self {
            Self::Succeeds => Ok(()),
            Self::Fails(Fault::Full) => Err(ErrorKind::StorageFull.into()),
            Self::Fails(_) => Err(io::Error::other("simulated failure")),
        }
    }
}

impl DiskState {
    /// Decides the outcome of the next operation. An error means that it has no effect at all.
    pub fn begin(
        &mut self,
        operation: Operation,
        path: &Path,
        grows: bool,
    ) -> io::Result<OperationOutcome> {
        if self.condition == Some(Fault::Halt) {
            return Err(io::Error::other("the simulated process has halted"));
        }
        if self.is_read_only && operation != Operation::Map {
            return Err(ErrorKind::ReadOnlyFilesystem.into());
        }
        let counts = |scheduled_fault: &&mut ScheduledFault| {
            scheduled_fault.only.is_none_or(|only| only == operation)
        };
        let mut fault = None;
        match self.scheduled_fault.as_mut().filter(counts) {
            Some(ScheduledFault { skip_count: skip_count @ 1.., .. }) => *skip_count -= 1,
            Some(_) => {
                fault = self.scheduled_fault.take().map(|scheduled_fault| scheduled_fault.fault)
            }
            None => {}
        }
        self.condition =
            fault.filter(|f| matches!(f, Fault::Halt | Fault::Full)).or(self.condition);
        let Some(fault) = fault.or(self.condition).filter(|f| grows || *f != Fault::Full) else {
            return Ok(OperationOutcome::Succeeds);
        };
        self.struck.get_or_insert_with(|| (operation, path.to_owned()));
        assert!(fault != Fault::Panic, "simulated panic");
        Ok(OperationOutcome::Fails(fault))
    }

    /// Changes names in one step, which a failure may or may not follow.
    pub fn change_names(
        &mut self,
        operation: Operation,
        path: &Path,
        change: impl FnOnce(&mut Namespace) -> io::Result<()>,
    ) -> io::Result<()> {
        let outcome = self.begin(operation, path, false)?;
        if outcome == OperationOutcome::Succeeds || self.rng.bool() {
            change(&mut self.names)?;
        }
        outcome.into_result()
    }
}
