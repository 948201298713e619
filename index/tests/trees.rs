//! The trees against `BTreeMap` and `BTreeSet`, and the filter and checksums that go with them.
#![allow(clippy::unwrap_used)]

use ebbdb_index::{
    Blocks, Direction, Entry, FrozenTree, KeyFilter, Locator, Lookup, MutableTree, Position, Probe,
};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::collections::{BTreeMap, BTreeSet};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// Few distinct bytes, so that keys share prefixes and heads tie.
fn key() -> impl Strategy<Value = Vec<u8>> {
    vec(prop::sample::select(vec![0, 1, 0xff]), 0..14)
}

fn seal(mut bytes: Vec<u8>) -> (Vec<u8>, Blocks) {
    let len = bytes.len();
    Blocks::seal(&mut bytes);
    let blocks = Blocks::new(0..len, bytes.len()).unwrap();
    (bytes, blocks)
}

fn freeze(entries: &[(Vec<u8>, Position)]) -> (FrozenTree, Vec<u8>, Blocks) {
    let mut bytes = vec![9; 5];
    let tree = FrozenTree::write(entries.iter().map(|(key, at)| (&key[..], *at)), &mut bytes);
    let (bytes, blocks) = seal(bytes);
    (FrozenTree::from_description(tree.description()).unwrap(), bytes, blocks)
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn the_frozen_tree_agrees_with_a_btreemap(
        repeats in btree_map(key(), 1..12u32, 0..500),
        prefix in key(),
        width in prop::option::of(1..12usize),
        probes in vec(key(), 60),
    ) {
        let shaped = |key: &[u8]| {
            let mut key = key.to_vec();
            key.resize(width.unwrap_or(key.len()), 0);
            [&prefix[..], &key].concat()
        };
        let model: BTreeMap<_, _> = repeats.iter().map(|(key, n)| (shaped(key), *n)).collect();
        let entries: Vec<_> = (model.iter())
            .flat_map(|(key, &n)| (0..n).map(|i| (key.clone(), Position(i))))
            .collect();
        let (tree, bytes, blocks) = freeze(&entries);
        let bytes = blocks.over(&bytes);

        prop_assert_eq!(tree.len(), entries.len());
        for (rank, (key, position)) in entries.iter().enumerate() {
            prop_assert_eq!(tree.entry(bytes, rank).unwrap(), (&key[..], *position));
        }
        let present = model.keys().step_by(7).cloned();
        for probe in probes.iter().flat_map(|key| [key.clone(), shaped(key)]).chain(present) {
            let below: u32 = model.range(..probe.clone()).map(|(_, n)| n).sum();
            prop_assert_eq!(tree.rank(bytes, &probe).unwrap(), below as usize);
        }
    }

    #[test]
    fn the_mutable_tree_and_its_clones_agree_with_a_btreeset(
        inserted in vec(0..4000u16, 0..3000),
        removed in (0..4000u16, 0..4000u16),
        probes in vec(0..4000u16, 4),
    ) {
        let entry = |n: u16| Entry::new(&(n / 3).to_be_bytes(), [(n % 3) as u8].into(), Position(0));
        let (mut tree, mut model) = (MutableTree::default(), BTreeSet::new());
        let mut states = Vec::new();
        for half in inserted.chunks(1500) {
            half.iter().filter(|&&n| model.insert(entry(n))).for_each(|&n| tree.insert(entry(n)));
            states.push((tree.clone(), model.clone()));
            for n in removed.0..removed.1 {
                model.remove(&entry(n));
                tree.remove(&entry(n));
            }
        }
        states.push((tree, model));
        for ((tree, model), probe) in states.iter().cycle().zip(probes.into_iter().map(entry)) {
            let walk = |direction| {
                let mut cursor = tree.seek(|other| *other < probe, direction);
                std::iter::from_fn(move || cursor.entry().cloned().inspect(|_| cursor.advance()))
            };
            prop_assert!(walk(Direction::Ascending).eq(model.range(&probe..).cloned()));
            prop_assert!(walk(Direction::Descending).eq(model.range(..&probe).rev().cloned()));
        }
    }
}

#[test]
fn a_flipped_bit_gives_damage_or_the_right_answer() {
    let entries: Vec<_> =
        (0..2000).map(|n| (format!("{n:05}").into_bytes(), Position(n))).collect();
    let (tree, bytes, _) = freeze(&entries);
    let stretch = 0..bytes.len() - 4 * bytes.len().div_ceil(4096);
    for at in (0..bytes.len()).step_by(97) {
        let mut bytes = bytes.clone();
        bytes[at] ^= 1;
        let blocks = Blocks::new(stretch.clone(), bytes.len()).unwrap();
        for (rank, (key, _)) in entries.iter().enumerate().step_by(50) {
            assert_eq!(tree.rank(blocks.over(&bytes), key).unwrap_or(rank), rank);
        }
        assert_eq!(blocks.over(&bytes).damaged_blocks().count(), 1);
    }
}

#[test]
fn the_filter_passes_every_key_and_few_others() {
    let keys: Vec<_> = (0..40_000u32).map(u32::to_be_bytes).collect();
    let (present, absent) = keys.split_at(20_000);
    let mut bytes = Vec::new();
    let filter = KeyFilter::write(present.iter().map(|key| &key[..]), &mut bytes);
    let (bytes, blocks) = seal(bytes);
    let passes =
        |key: &&[u8; 4]| filter.may_contain(blocks.over(&bytes), &Probe::new(*key)).unwrap();
    assert_eq!(present.iter().filter(passes).count(), present.len());
    assert!(absent.iter().filter(passes).count() < absent.len() / 400);
}

#[test]
fn the_locator_finds_each_key_or_says_that_it_left_it_out() {
    let probes = (0..).map(|n: u32| Probe::new(&n.to_be_bytes()));
    let colliding = probes.clone().filter(|probe| (probe.hash() as u32) < u32::MAX / 64);
    for (probes, all_fit) in
        [(Vec::from_iter(probes.take(200)), true), (colliding.take(200).collect(), false)]
    {
        let mut bytes = vec![9; 5];
        Locator::write(probes.iter().map(|probe| (probe.hash(), 77)), &mut bytes);
        let (bytes, blocks) = seal(bytes);
        let find = |probe, own| {
            let check = |position, offset| (position == Position(own)).then_some(offset);
            Locator::after(5, probes.len()).find(blocks.over(&bytes), probe, check).unwrap()
        };
        let answers: Vec<_> = probes.iter().zip(0..).map(|(probe, own)| find(probe, own)).collect();
        assert!(!answers.contains(&Lookup::Absent));
        assert_eq!(answers.iter().all(|answer| *answer == Lookup::Found(77)), all_fit);
    }
}
