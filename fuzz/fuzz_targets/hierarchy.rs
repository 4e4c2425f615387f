//! The libFuzzer entry point of `cladedb_fuzz::hierarchy`.

#![no_main]

cladedb_fuzz::target!(hierarchy);
