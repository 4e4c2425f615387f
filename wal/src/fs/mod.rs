//! The file-system interface, its two implementations, and fork detection.

pub(crate) mod file;
pub(crate) mod file_system;
pub(crate) mod os;
pub(crate) mod permissions;
pub(crate) mod process;
pub(crate) mod remap;
#[cfg(any(test, feature = "simulation"))]
pub mod simulation;
