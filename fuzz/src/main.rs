//! Gives libFuzzer the harness that `EBB_FUZZ_TARGET` names. `../run` builds and starts it.

#![no_main]

use ebbdb_tests::fuzz::{TARGETS, Target};
use std::sync::LazyLock;
use std::{env, fs};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("EBB_FUZZ_TARGET").expect("EBB_FUZZ_TARGET is set");
    let names = TARGETS.map(|target| target.name);
    let target = TARGETS.iter().find(|target| target.name == name);
    target.unwrap_or_else(|| panic!("{name} is not one of the targets {names:?}"))
});

fn write_seeds() {
    let corpus = env::var("EBB_FUZZ_CORPUS").expect("EBB_FUZZ_CORPUS is set");
    for (number, seed) in (TARGET.seeds)().iter().enumerate() {
        fs::write(format!("{corpus}/seed-{number}"), seed).expect("the corpus is writable");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| {
    (TARGET.run)(input);
});
