//! Runs each fuzz target on a sample of its generated seeds, without libFuzzer.

/// The maximum number of seeds that each test runs, spread evenly over its corpus.
const MAX_SEED_COUNT: usize = 8;

fn run_seeds(seeds: Vec<Vec<u8>>, run_target: fn(&[u8])) {
    assert!(!seeds.is_empty(), "the target has no seeds");
    for (index, seed) in seeds.iter().enumerate().step_by(seeds.len().div_ceil(MAX_SEED_COUNT)) {
        println!("seed-{index}");
        run_target(seed);
    }
}

macro_rules! define_seed_tests {
        ($($target:ident),+) => {$(
            #[test]
            fn $target() {
                run_seeds(cladedb_fuzz::$target::seeds(), cladedb_fuzz::$target::run);
            }
        )+};
    }

define_seed_tests!(btree, damage, hierarchy, import, log, plans, values);
