//! Byte strings that sort as their values do.
//!
//! Keys are prefix-free, so they can be joined into compound keys, and [`invert`]ed to reverse
//! their order. Equal values have the same key, whatever their types of number. No key starts
//! with `0x00` or `0xFF`.
//!
//! A key starts with the byte of its [`TypeOrder`](crate::TypeOrder), which a number raises to tell its sign and
//! length. Then comes:
//!
//! | Bracket | Bytes |
//! |---|---|
//! | string, code | the text with `00` as `01 01` and `01` as `01 02`, then `00` |
//! | document | for each field its bracket, name, `00` and key; then `00` |
//! | array | the key of each element, then `00` |
//! | binary, database pointer | the length of the payload as four big-endian bytes, then the payload |
//! | date, timestamp | eight big-endian bytes, a date's with the sign flipped |
//! | code with scope | the code as a string is, then the scope as a document is |
//! | any other | the BSON payload |

mod bytes;
mod collation;
mod collator;
mod decode;
pub(crate) mod encode;
pub(crate) mod glob;
mod number;
#[cfg(test)]
mod tests;

pub use self::collation::Collation;
pub use self::decode::{decode, length};
pub use self::encode::{Key, compare, encode, invert, of, prefix_end, string_prefix, type_bounds};
pub use self::glob::Glob;
