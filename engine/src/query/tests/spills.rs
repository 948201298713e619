//! Sorts and groups that outgrow their memory.

use super::*;
use parking_lot::Mutex;
use std::sync::Arc;

#[derive(Clone, Default)]
struct Memory(Arc<Mutex<Vec<Vec<u8>>>>);

impl Pages for Memory {
    fn write(&self, bytes: &mut [u8]) -> Result<Page> {
        let mut pages = self.0.lock();
        pages.push(bytes.to_vec());
        Ok(Page { slot: pages.len() as u64 - 1, serial: 0 })
    }

    fn read(&self, page: Page, offset: usize, out: &mut [u8]) -> Result<()> {
        out.copy_from_slice(&self.0.lock()[page.slot as usize][offset..][..out.len()]);
        Ok(())
    }

    fn release(&self, pages: &[Page]) {
        pages.iter().for_each(|page| self.0.lock()[page.slot as usize] = Vec::new());
    }
}

/// The output for rows of a megabyte, which have the numbers below `rows` in `n`.
fn spilling(rows: i32, stages: &[Document]) -> Result<Vec<Document>> {
    let document = raw(&doc! { "n": Vec::from_iter(0..rows), "text": "x".repeat(1 << 20) });
    let stages = [&[doc! { "$unwind": "$n" }], stages].concat();
    let pipeline = Pipeline::parse(owned(stages).as_value(), &Default::default())?;
    let output =
        output_of(pipeline, &Copies { document, count: 1, spill: Spill::to(Memory::default()) })?;
    Ok(output.into_iter().map(|row| row.try_into().unwrap()).collect())
}

#[test]
fn a_sort_that_spills_is_stable() {
    let by_rest =
        [doc! { "$set": { "key": { "$mod": ["$n", 3] } } }, doc! { "$sort": { "key": -1 } }];
    let mut expected: Vec<_> = (0..210).collect();
    expected.sort_by_key(|n| -(n % 3));
    let expected: Vec<_> = expected.into_iter().map(|n| doc! { "n": n }).collect();
    for limit in [1000, 150] {
        let rest = [doc! { "$limit": limit }, doc! { "$project": { "n": 1 } }];
        let sorted = spilling(210, &[&by_rest[..], &rest].concat()).unwrap();
        assert_eq!(sorted, expected[..210.min(limit as usize)]);
    }
}

#[test]
fn a_group_that_spills_sees_its_rows_in_order() {
    let key = doc! { "$cond": [{ "$lt": ["$n", 110] }, { "$mod": ["$n", 10] }, "$n"] };
    let group = doc! { "_id": key, "all": { "$push": "$n" }, "texts": { "$push": "$text" } };
    let shrink = doc! { "$set": { "texts": { "$size": "$texts" } } };

    let rows = spilling(116, &[doc! { "$group": group }, shrink, doc! { "$sort": { "_id": 1 } }]);

    let old = (0..10)
        .map(|key| doc! { "_id": key, "all": Vec::from_iter((key..110).step_by(10)), "texts": 11 });
    let new = (110..116).map(|key| doc! { "_id": key, "all": [key], "texts": 1 });
    assert_eq!(rows.unwrap(), old.chain(new).collect::<Vec<_>>());
}

#[test]
fn one_group_cannot_be_split() {
    let group =
        doc! { "_id": { "$min": ["$n", 1] }, "a": { "$push": "$text" }, "b": { "$push": "$text" } };
    assert_eq!(code(spilling(60, &[doc! { "$group": group }])), 292);
}

#[test]
fn a_shelf_gives_its_records_from_any_of_them_on_and_notices_damage() {
    let pages = Memory::default();
    let mut shelf = Shelf::new(&Spill::to(pages.clone()), 0);
    let lengths = [0, 5, PAGE_BYTES - 30, 1, 3 * PAGE_BYTES, 0, 700, PAGE_BYTES, 9];
    let mut records = Vec::new();
    for (number, len) in lengths.into_iter().enumerate() {
        records.push((shelf.end(), vec![number as u8; len]));
        shelf.push(|record| record.extend_from_slice(&records[number].1)).unwrap();
    }
    for (first, (offset, _)) in records.iter().enumerate() {
        let mut reader = ShelfReader::at(*offset);
        for (_, expected) in &records[first..] {
            assert_eq!(reader.next(&shelf).unwrap(), Some(&expected[..]));
        }
        assert_eq!(reader.next(&shelf).unwrap(), None);
    }
    pages.0.lock()[2][7] ^= 1;
    assert_eq!(code(ShelfReader::at(records[4].0).next(&shelf)), 368);
}
