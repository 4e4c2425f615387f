//! Limits on the size and the nesting depth of documents.

/// The most bytes in a stored document.
pub const MAX_DOCUMENT_BYTES: usize = 16 << 20;

/// The most levels of documents and arrays in a stored document, itself included.
pub const MAX_NESTING: usize = 100;

/// The most levels that any recursive function here descends. It leaves room for the command or
/// reply around a stored document.
pub const MAX_WRAPPED_NESTING: usize = 128;
