//! The fuzzers' harnesses, on their seeds and on a few seeded mutations of them.

use ebbdb_tests::Rng;
use ebbdb_tests::fuzz::{self, Target};

const MUTATIONS: usize = 100;

/// Gives the number of mutated inputs that the decoder accepted.
fn accepted_mutations(target: Target) -> usize {
    let seeds = (target.seeds)();
    let mut rng = Rng::new(0);
    let mut mutated = || {
        let mut input = seeds[rng.below(seeds.len())].clone();
        let at = rng.below(input.len());
        input[at] ^= 1 << rng.below(8);
        input
    };
    (0..MUTATIONS).filter(|_| (target.run)(&mutated())).count()
}

/// Without right checksums no mutation would be accepted, and fuzzing would try the checksums alone.
fn check_file(target: Target) {
    assert!((target.seeds)().iter().all(|seed| (target.run)(seed)));
    let accepted = accepted_mutations(target);
    assert!((MUTATIONS / 10..MUTATIONS).contains(&accepted), "{accepted} were accepted");
}

#[test]
fn the_shell_survives_changed_statements() {
    let accepted = accepted_mutations(fuzz::SHELL);
    assert!((MUTATIONS / 10..MUTATIONS).contains(&accepted), "{accepted} were accepted");
}

#[test]
fn a_changed_log_with_right_checksums_does_no_harm() {
    check_file(fuzz::LOG);
}

#[test]
fn a_changed_segment_with_right_checksums_does_no_harm() {
    check_file(fuzz::SEGMENT);
}

#[test]
fn a_changed_manifest_with_right_checksums_does_no_harm() {
    check_file(fuzz::MANIFEST);
}
