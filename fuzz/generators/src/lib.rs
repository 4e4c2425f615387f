//! Generators that read their choices from bytes. A fuzz target passes libFuzzer's input, and a
//! randomized test passes [`generate_bytes`], so both run the same generators.

mod input;
mod queries;
mod storage_model;
mod updates;
mod values;

pub use input::{Input, generate_bytes};
pub use queries::{QueryConfig, QueryGenerator};
pub use storage_model::{StorageWorkload, TREE_TABLE};
pub use values::list_sample_values;
