//! The built-in index kinds, one module each. Each implements the traits of `contract`.

pub mod closure;
pub mod interval;
pub mod ordered;
pub mod prefix;
pub mod primary;
#[cfg(feature = "text")]
pub mod text;
pub mod tree;
pub mod view;
