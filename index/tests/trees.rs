//! The tree against `BTreeSet`, and the columns, filters, locators and checksums of a segment.
#![allow(clippy::unwrap_used)]

use ebbdb_index::{
    Blocks, Column, Direction, Entry, KeyFilter, Locator, Lookup, MutableTree, Position, Probe,
    Slot,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::collections::BTreeSet;

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

fn seal(mut bytes: Vec<u8>) -> (Vec<u8>, Blocks) {
    let len = bytes.len();
    Blocks::seal(&mut bytes);
    let blocks = Blocks::new(0..len, bytes.len()).unwrap();
    (bytes, blocks)
}

fn column_of(numbers: &[u64]) -> (Column, Vec<u8>, Blocks) {
    let mut bytes = vec![9; 5];
    let column = Column::write(numbers.iter().copied(), &mut bytes);
    let (bytes, blocks) = seal(bytes);
    (Column::from_description(column.description()).unwrap(), bytes, blocks)
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn a_column_gives_its_numbers_back(base: u64, bits in 0..64u32, numbers in vec(any::<u64>(), 0..900)) {
        let numbers: Vec<_> = numbers.iter().map(|n| base.saturating_add(n % (1 << bits))).collect();
        let (column, bytes, blocks) = column_of(&numbers);
        let read = (0..=numbers.len()).map(|n| column.get(blocks.over(&bytes), n).ok());
        prop_assert!(read.eq(numbers.iter().copied().map(Some).chain([None])));
        prop_assert!(bytes.len() <= 13 + numbers.len() * bits.div_ceil(8) as usize);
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
            prop_assert_eq!(tree.first(Direction::Ascending), model.first());
            prop_assert_eq!(tree.first(Direction::Descending), model.last());
        }
    }
}

#[test]
fn numbers_that_are_equal_or_count_up_take_no_room() {
    for numbers in [vec![250; 1000], (0..1000).collect()] {
        let (column, bytes, blocks) = column_of(&numbers);
        assert_eq!((bytes.len(), column.get(blocks.over(&bytes), 999)), (9, Ok(numbers[999])));
    }
}

#[test]
fn a_flipped_bit_gives_damage_or_the_right_answer() {
    let numbers: Vec<_> = (0..4000).map(|n| n * n).collect();
    let (column, bytes, _) = column_of(&numbers);
    let stretch = 0..bytes.len() - 4 * bytes.len().div_ceil(4096);
    for at in (0..bytes.len()).step_by(97) {
        let mut bytes = bytes.clone();
        bytes[at] ^= 1;
        let blocks = Blocks::new(stretch.clone(), bytes.len()).unwrap();
        for (n, &number) in numbers.iter().enumerate().step_by(50) {
            assert_eq!(column.get(blocks.over(&bytes), n).unwrap_or(number), number);
        }
        assert_eq!(blocks.over(&bytes).damaged_blocks().count(), 1);
    }
}

#[test]
fn the_filter_passes_every_key_and_few_others() {
    let keys: Vec<_> = (0..40_000u32).map(u32::to_be_bytes).collect();
    let (present, absent) = keys.split_at(20_000);
    let mut bytes = Vec::new();
    let filter = KeyFilter::write(present.iter().map(|key| Probe::new(key).hash()), &mut bytes);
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
        let slot = |n: usize| (probes[n].hash(), Slot { small: n as u32, large: 77 });
        Locator::write((0..probes.len()).map(slot), &mut bytes);
        let (bytes, blocks) = seal(bytes);
        let find = |probe, own| {
            let check = |Slot { small, large }| (small == own).then_some(large);
            Locator::after(5, probes.len()).find(blocks.over(&bytes), probe, check).unwrap()
        };
        let answers: Vec<_> = probes.iter().zip(0..).map(|(probe, own)| find(probe, own)).collect();
        assert!(!answers.contains(&Lookup::Absent));
        assert_eq!(answers.iter().all(|answer| *answer == Lookup::Found(77)), all_fit);
    }
}
