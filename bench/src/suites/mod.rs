//! The groups of rows. Each suite loads its engines, times them and prints its rows.

pub mod application;
pub mod costs;
pub mod features;
pub mod live;
pub mod text;
pub mod tree;
pub mod wide;
