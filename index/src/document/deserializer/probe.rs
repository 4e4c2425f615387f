//! The probe value of a retried decode, and the record of the types that rejected it.

use std::cell::RefCell;

use serde::de::{Expected, Unexpected};

/// A NaN that no convertible type accepts, recognizable by its payload.
pub(super) const PROBE: f64 = f64::from_bits(0x7FF8_C1AD_EDB0_0001);

thread_local! {
    /// The descriptions of the types that rejected [`PROBE`]. They cannot be returned in the error,
    /// because an untagged enum discards the errors of its variants.
    pub(super) static EXPECTED_TYPES: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

pub(super) fn record_type_mismatch(found: Unexpected<'_>, expected: &dyn Expected) {
    if matches!(found, Unexpected::Float(float) if float.to_bits() == PROBE.to_bits()) {
        let description = expected.to_string();
        EXPECTED_TYPES.with_borrow_mut(|descriptions| descriptions.push(description));
    }
}
