//! The operations that the suites run, independent of any engine, and the model that checks them.

pub mod application;
pub mod model;
pub mod operations;
