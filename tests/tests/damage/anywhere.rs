//! A flipped bit, a cut or a missing file, at every place in a store.

use crate::answers::{Answers, answers, are_same, documents};
use crate::harm::{Harm, is_exhaustive};
use crate::sample::{Sample, files, open, repair, verify};
use bson::{Document, doc};
use ebbdb::Error;
use ebbdb::simulation::Pause;
use ebbdb_tests::disk::SimDisk;
use ebbdb_tests::{TestStore, at};
use std::collections::BTreeMap;

/// One case in this many is repaired, unless all are.
const REPAIR_EVERY: usize = 37;

struct Trial {
    disk: SimDisk,
    written: Vec<Document>,
    right: Answers,
    documents: BTreeMap<String, Vec<Document>>,
    /// The last log file, and the answers after each commit in it. Its end cannot be told from a
    /// torn tail, so harm there may give one of those.
    tail: Option<(String, Vec<Answers>)>,
}

impl Trial {
    fn new(disk: SimDisk, written: Vec<Document>) -> Self {
        let right = answers(&disk);
        assert!(right.iter().all(Result::is_ok), "{right:?}");
        assert_eq!(verify(&disk).damage, []);
        Self { documents: documents(&open(&disk).unwrap()), disk, written, right, tail: None }
    }

    /// Tries one in `every` of the ways to harm each file that is `wanted`.
    fn harm_files(&self, every: usize, wanted: impl Fn(&str) -> bool) {
        for name in self.disk.names().iter().filter(|name| wanted(name)) {
            for (number, harm) in Harm::all(&self.disk, name).into_iter().step_by(every).enumerate()
            {
                let disk = harm.done_to(&self.disk, name);
                let in_silence = self.check_reads(&disk, name, harm);
                if number % REPAIR_EVERY == 0 || is_exhaustive() {
                    self.check_repair(&disk, name, harm, in_silence);
                }
            }
        }
    }

    /// True if the harm passes for a torn tail that took commits with it.
    fn check_reads(&self, disk: &SimDisk, name: &str, harm: Harm) -> bool {
        let (answers, report) = (answers(disk), verify(disk));
        let case = format!("{harm:?} in {name}, where verify found {:?}", report.damage);
        assert!(report.damage.iter().all(|damage| damage.file == name), "{case}");
        if let Some((_, earlier)) = self.tail.as_ref().filter(|(last, _)| last == name) {
            // One flip can take only the last commit: the record after any other vouches for it.
            let lost = if let Harm::Flip { .. } = harm { 1 } else { earlier.len() };
            if earlier.iter().rev().take(lost).any(|earlier| are_same(&answers, earlier)) {
                let noted = report.notes.iter().any(|note| note.contains("torn tail"));
                assert!(noted || matches!(harm, Harm::Truncate { .. }), "{case}");
                return true;
            }
        }
        for (answer, right) in answers.iter().zip(&self.right) {
            match answer {
                Ok(answer) => assert_eq!(Some(answer), right.as_ref().ok(), "{case}"),
                Err(Error::Damaged { file, .. } | Error::NewerFormat { file, .. }) => {
                    assert!(file.ends_with(name) && !report.damage.is_empty(), "{file:?}: {case}");
                }
                Err(error) => panic!("{error}: {case}"),
            }
        }
        // In these files every byte counts, whether or not a read comes across it.
        assert!(
            !report.damage.is_empty() || !(name == "manifest" || name.ends_with(".seg")),
            "{case}"
        );
        false
    }

    fn check_repair(&self, disk: &SimDisk, name: &str, harm: Harm, in_silence: bool) {
        let (new, report) = repair(disk);
        let (salvaged, case) = (documents(&new), format!("{harm:?} in {name}: {report:?}"));
        assert!(salvaged.values().flatten().all(|kept| self.written.contains(kept)), "{case}");
        if in_silence {
            return;
        }
        for (namespace, right) in &self.documents {
            let kept = salvaged.get(namespace).cloned().unwrap_or_default();
            let told = report.collections.iter().find(|told| told.namespace == *namespace);
            let (lost, unsure) =
                told.map_or((0, false), |c| (c.lost_at_least as usize, c.may_have_come_back));
            let missing = right.iter().filter(|document| !kept.contains(document)).count();
            assert_eq!(told.map_or(0, |told| told.documents as usize), kept.len(), "{case}");
            assert!(unsure || kept.iter().all(|kept| right.contains(kept)), "{case}");
            if name.ends_with(".log") {
                assert!(missing == 0 || !report.notes.is_empty(), "{case}");
            } else if name.ends_with(".seg") {
                assert!(missing <= lost && !unsure, "{case}");
                // A flip takes one record, or those that share a value.
                let harmed = report.collections.iter().filter(|told| told.lost_at_least > 0);
                assert!(harmed.count() <= 1 || !matches!(harm, Harm::Flip { .. }), "{case}");
                let survivors = right.iter().filter(|document| kept.contains(document));
                assert!(survivors.eq(&kept), "the order has changed: {case}");
            } else {
                assert_eq!(missing, 0, "{case}");
            }
        }
    }
}

fn closed() -> Trial {
    let Sample { db, written } = Sample::closed();
    Trial::new(db.disk, written)
}

#[test]
fn the_sample_has_dead_expired_and_blank_records_in_shared_files() {
    let trial = closed();
    let live = trial.documents.values().flatten().count();
    assert_eq!((live, verify(&trial.disk).versions), (13, 15));
    let (segments, files) = (verify(&trial.disk).segments, files(&trial.disk, ".seg"));
    assert!(segments > files.len() as u64, "{segments} segments in {files:?}");
}

/// Whether `name` is a segment with an odd number, if it is one. Each half has a test, so that the
/// two run side by side.
fn is_odd_segment(name: &str) -> Option<bool> {
    Some(name.strip_suffix(".seg")?.ends_with(['1', '3', '5', '7', '9']))
}

#[test]
fn harm_to_an_odd_segment_of_a_closed_store_is_never_a_wrong_answer() {
    closed().harm_files(1, |name| is_odd_segment(name) == Some(true));
}

#[test]
fn harm_to_an_even_segment_of_a_closed_store_is_never_a_wrong_answer() {
    closed().harm_files(1, |name| is_odd_segment(name) == Some(false));
}

#[test]
fn harm_to_a_segment_of_format_1_is_never_a_wrong_answer() {
    let disk = ebbdb_tests::fixture("format-1");
    let right = documents(&open(&disk).unwrap());
    for name in files(&disk, ".seg") {
        for harm in
            Harm::all(&disk, &name).into_iter().step_by(if is_exhaustive() { 1 } else { 23 })
        {
            let disk = harm.done_to(&disk, &name);
            assert!(
                verify(&disk).damage.iter().any(|damage| damage.file == name),
                "{harm:?} in {name}"
            );
            let (new, report) = repair(&disk);
            let kept: Vec<_> = documents(&new).into_values().flatten().collect();
            let missing = right.values().flatten().filter(|right| !kept.contains(right)).count();
            assert!(missing as u64 <= report.lost_at_least, "{harm:?} in {name}: {report:?}");
            assert!(missing <= 1 || !matches!(harm, Harm::Flip { .. }), "{harm:?} in {name}");
        }
    }
}

#[test]
fn harm_to_any_other_file_of_a_closed_store_is_never_a_wrong_answer() {
    closed().harm_files(1, |name| !name.ends_with(".seg"));
}

#[test]
fn harm_to_a_store_that_was_killed_in_a_flush_is_reported_or_passes_for_a_torn_tail() {
    let mut sample = Sample::flushed();
    sample.put("c", doc! { "_id": 5, "u": 50, "t": at(2_500) });
    sample.put("ring", doc! { "_id": 2 });
    sample.db.set_clock(2_600);
    sample.db.expire();
    sample.db.delete(6);
    let last = [doc! { "_id": 11, "u": 6 }, doc! { "_id": 12, "u": 12 }];
    sample.written.extend(last.clone());
    let (_, (disk, earlier)) = sample.db.interrupt(TestStore::flush, Pause::Frozen, |db| {
        let earlier = last.map(|document| {
            let before = answers(&db.disk);
            db.insert(document);
            before
        });
        (db.disk.fork(), earlier.to_vec())
    });
    let logs = files(&disk, ".log");
    assert_eq!(logs.len(), 2);

    let mut trial = Trial::new(disk, sample.written);
    trial.tail = Some((logs[1].clone(), earlier));
    trial.harm_files(1, |name| name.ends_with(".log"));
    trial.harm_files(19, |name| !name.ends_with(".log"));
}
