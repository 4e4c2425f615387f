//! The fixed-size sum of integers and doubles that index records store.

use super::borrowed::ValueRef;
use super::owned::Value;

/// A running sum that can be merged with others.
///
/// Integers add exactly. Doubles add in about twice their precision, so that the order of the
/// terms rarely shows in the result. A decimal counts as the nearest double;
/// [`SumAccumulator`](crate::SumAccumulator) adds decimals exactly.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sum {
    integers: i128,
    high: f64,
    /// What rounding took from `high`.
    low: f64,
    widest: Width,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Width {
    #[default]
    Int32,
    Int64,
    Double,
}

impl Sum {
    /// The length of [`to_bytes`](Self::to_bytes).
    pub const BYTES: usize = 33;

    /// Adds a value if it is a number, and tells whether it was.
    #[inline(always)]
    pub fn add(&mut self, value: ValueRef<'_>) -> bool {
        if let Some(integer) = value.as_i64() {
            self.add_integer(integer, value.element_type() == bson::spec::ElementType::Int64);
            return true;
        }
        value.as_f64().map(|double| self.add_float(double)).is_some()
    }

    #[inline(always)]
    pub(crate) fn add_integer(&mut self, integer: i64, is_long: bool) {
        self.integers = self.integers.wrapping_add(integer.into());
        self.widest = self.widest.max(if is_long { Width::Int64 } else { Width::Int32 });
    }

    #[inline(always)]
    pub(crate) fn add_float(&mut self, double: f64) {
        self.widest = Width::Double;
        self.add_double(double);
    }

    /// Adds all the terms of another sum.
    #[inline]
    pub fn merge(&mut self, other: &Sum) {
        self.integers = self.integers.wrapping_add(other.integers);
        self.widest = self.widest.max(other.widest);
        if other.widest == Width::Double {
            self.add_double(other.high);
            self.add_double(other.low);
        }
    }

    /// The total, if every term was an integer.
    pub fn as_integer(&self) -> Option<i128> {
        (self.widest != Width::Double).then_some(self.integers)
    }

    /// The total as a double.
    pub fn to_f64(&self) -> f64 {
        let mut total = *self;
        let rounded = self.integers as f64;
        total.add_double(rounded);
        total.add_double(self.integers.wrapping_sub(rounded as i128) as f64);
        total.high + total.low
    }

    /// The total in the widest type of its terms, or in a wider one if it does not fit.
    pub fn to_value(&self) -> Value {
        match (self.widest, i32::try_from(self.integers), i64::try_from(self.integers)) {
            (Width::Int32, Ok(total), _) => total.into(),
            (Width::Int32 | Width::Int64, _, Ok(total)) => total.into(),
            _ => self.to_f64().into(),
        }
    }

    /// The state as little-endian bytes. Those of an empty sum are zeros.
    #[inline]
    pub fn to_bytes(&self) -> [u8; Self::BYTES] {
        let mut bytes = [self.widest as u8; Self::BYTES];
        bytes[..16].copy_from_slice(&self.integers.to_le_bytes());
        bytes[16..24].copy_from_slice(&self.high.to_le_bytes());
        bytes[24..32].copy_from_slice(&self.low.to_le_bytes());
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    #[inline]
    pub fn from_bytes(bytes: &[u8; Self::BYTES]) -> Self {
        let double = |at: usize| f64::from_le_bytes(std::array::from_fn(|byte| bytes[at + byte]));
        Self {
            integers: i128::from_le_bytes(std::array::from_fn(|byte| bytes[byte])),
            high: double(16),
            low: double(24),
            widest: match bytes[32] {
                0 => Width::Int32,
                1 => Width::Int64,
                _ => Width::Double,
            },
        }
    }

    /// Knuth's two-sum, which finds the rounding error of an addition exactly.
    #[inline]
    fn add_double(&mut self, term: f64) {
        let total = self.high + term;
        let added = total - self.high;
        let error = (self.high - (total - added)) + (term - added);
        if error.is_finite() {
            self.low += error;
        }
        self.high = total;
    }
}

/// Sums are equal when their states are, bit for bit.
impl PartialEq for Sum {
    fn eq(&self, other: &Self) -> bool {
        self.to_bytes() == other.to_bytes()
    }
}

impl Eq for Sum {}
