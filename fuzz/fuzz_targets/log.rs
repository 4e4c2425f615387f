//! The libFuzzer entry point of `cladedb_fuzz::log`.

#![no_main]

cladedb_fuzz::target!(log);
