//! The apostrophe that keeps a spreadsheet from evaluating a CSV cell as a formula.

/// The text after the apostrophe, if an export might have added that apostrophe.
#[inline]
pub(super) fn strip_guard(cell: &str) -> Option<&str> {
    cell.strip_prefix('\'').filter(|text| needs_guard(text))
}

/// Whether an export prefixes `text` with an apostrophe. Text that already has such a prefix gets
/// another, so that [`strip_guard`] is the exact inverse.
pub(super) fn needs_guard(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@'])
}
