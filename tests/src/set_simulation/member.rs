//! One member: its disks, its process, and what it has promised the others.

use super::raft::Seat;
use super::tally::{Event, SetTally};
use crate::Rng;
use crate::disk::{Fault, SimDisk, When};
use ebbdb::replica::{Replica, SNAPSHOT};
use ebbdb::simulation::{self, Steps, Tuning};
use ebbdb::{Durability, ManualClock, Options};
use ebbdb_server::replica::simulation::{EntryId, Storage};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::{fmt, io};

pub struct Member {
    /// The store's directory and Raft's. They crash together.
    pub disks: [SimDisk; 2],
    options: Options,
    pub seat: Arc<Seat>,
    pub process: Option<Process>,
    /// Whether a call has failed, after which Raft makes no other.
    pub has_failed: bool,
    /// How many faults had struck when the process began.
    struck_before: u64,
    is_short_of_space: bool,
    id: Option<u64>,
    /// The term of the last vote that it has given.
    pub voted: u64,
    /// The last entry that it has called durable.
    pub acknowledged: Option<EntryId>,
    /// The last entry that a reader may have seen on it.
    shown: Option<EntryId>,
}

pub struct Process {
    pub replica: Replica,
    pub storage: Storage,
}

impl Member {
    pub fn new(rng: &mut Rng, clock: &ManualClock, seat: Arc<Seat>) -> Self {
        Self {
            disks: [SimDisk::new(rng.next_u64()), SimDisk::new(rng.next_u64())],
            options: Options::default().clock(clock.clone()).durability(Durability::Buffered),
            seat,
            process: None,
            has_failed: true,
            struck_before: 0,
            is_short_of_space: false,
            id: None,
            voted: 0,
            acknowledged: None,
            shown: None,
        }
    }

    /// Makes one of Raft's calls. `None` if the member has failed, in it or before.
    pub fn call<T>(&mut self, call: impl FnOnce(&mut Storage) -> io::Result<T>) -> Option<T> {
        let process = self.process.as_mut().filter(|_| !self.has_failed)?;
        let outcome = call(&mut process.storage);
        self.seat.version.store(process.storage.version().0, SeqCst);
        if process.storage.serves_reads() {
            let applied = process.storage.applied();
            assert!(applied >= self.shown, "it has shown {:?}, and now {applied:?}", self.shown);
            // An entry may be visible even if applying it has failed afterwards.
            self.shown = applied;
        }
        outcome.inspect_err(|error| self.fail(error)).ok()
    }

    /// A digest of its documents through each of their indexes, whatever the clock says.
    pub fn contents(&mut self) -> Option<u64> {
        let store = self.process.as_ref().filter(|_| !self.has_failed)?.replica.store();
        let all = store.hold_snapshot().and_then(|snapshot| snapshot.read_all());
        let all = all.inspect_err(|error| self.fail(error)).ok()?;
        let (mut all, mut digest) =
            (Vec::from_iter(all.iter().map(|it| it.as_bytes())), DefaultHasher::new());
        all.sort();
        all.hash(&mut digest);
        Some(digest.finish())
    }

    /// Whether its disks give a call cause to fail.
    pub fn is_struck(&self) -> bool {
        self.is_short_of_space || self.faults_struck() > self.struck_before
    }

    fn faults_struck(&self) -> u64 {
        self.disks.iter().map(SimDisk::faults_struck).sum()
    }

    pub fn fail(&mut self, error: &dyn fmt::Display) {
        assert!(self.is_struck(), "a call failed without cause: {error}");
        self.stop();
    }

    pub fn stop(&mut self) {
        self.has_failed = true;
        self.seat.leads.store(false, SeqCst);
    }

    /// Has one of its next `within` calls of a disk fail, or leaves a disk little room.
    pub fn plan_fault(&mut self, rng: &mut Rng, within: usize) {
        let disk = &self.disks[rng.below(2)];
        match rng.pick(&[
            Some(Fault::Crash),
            Some(Fault::Crash),
            Some(Fault::Io),
            Some(Fault::Full),
            None,
        ]) {
            Some(fault) => disk.fail(fault, When::After(rng.below(within) as u64)),
            None => {
                disk.set_capacity(disk.used_bytes() + rng.below(2000));
                self.is_short_of_space = true;
            }
        }
    }

    pub fn heal(&mut self) {
        for disk in &self.disks {
            disk.heal();
            disk.set_capacity(usize::MAX);
        }
    }

    /// Ends the process, and starts others until one has recovered.
    pub fn restart(&mut self, rng: &mut Rng, tally: &mut SetTally) {
        let mut is_first = true;
        while self.has_failed {
            self.crash(rng, tally);
            tally.note_if(!std::mem::take(&mut is_first), Event::CrashInRecovery);
            self.heal();
            (self.struck_before, self.is_short_of_space) = (self.faults_struck(), false);
            if rng.one_in(4) {
                self.plan_fault(rng, 30);
            }
            match self.open(rng.next_u64()) {
                Ok(process) => (self.process, self.has_failed) = (Some(process), false),
                Err(error) => self.fail(&error),
            }
            self.check_memory(tally);
        }
    }

    fn crash(&mut self, rng: &mut Rng, tally: &mut SetTally) {
        let is_installing = self.disks[1].names().iter().any(|name| name == SNAPSHOT);
        tally.note_if(is_installing, Event::CrashInInstall);
        let loses_power = !rng.one_in(3);
        tally.note(if loses_power { Event::PowerLoss } else { Event::Kill });
        for disk in &self.disks {
            match loses_power {
                true if rng.one_in(4) => disk.lose_unsynced(),
                true => disk.power_loss(rng.next_u64()),
                false => disk.kill(),
            }
        }
        self.process.take().into_iter().for_each(|it| it.replica.store().clone().abandon());
    }

    fn open(&mut self, new_id: u64) -> io::Result<Process> {
        let (disk, options, seat) =
            (self.disks[0].mount(), self.options.clone(), Arc::clone(&self.seat));
        let replica = simulation::open_replica(disk, options, Tuning::TINY, seat)
            .map_err(io::Error::other)?;
        let storage = Storage::open(self.disks[1].mount(), &replica, new_id);
        let storage = storage.inspect_err(|_| replica.store().clone().abandon())?;
        Ok(Process { replica, storage })
    }

    /// It must have its id, its vote, and each entry that it has acknowledged.
    fn check_memory(&mut self, tally: &mut SetTally) {
        let recall = |it: &mut Storage| {
            Ok((it.id(), it.term()?, it.bounds()?, it.applied(), it.serves_reads()))
        };
        let Some((id, term, [purged, last], applied, serves_reads)) = self.call(recall) else {
            return;
        };
        assert_eq!(*self.id.get_or_insert(id), id, "it has another id");
        assert!(term >= self.voted, "it voted in term {}, and recalls {term}", self.voted);
        assert!(
            last >= self.acknowledged,
            "it acknowledged {:?}, and has {last:?}",
            self.acknowledged
        );
        assert!(
            purged <= applied && applied <= last,
            "{applied:?} is not in {purged:?}..={last:?}"
        );
        let range = [purged, last].map(|id| id.map_or(0, |id| id.index + 1));
        if let Some(entries) = self.call(|it| it.entries(range[0]..range[1])) {
            assert!(
                entries.iter().map(|it| it.id().index).eq(range[0]..range[1]),
                "its log has a gap"
            );
        }
        // Raft takes all that it finds at a start for durable.
        (self.voted, self.acknowledged) = (term, last);
        tally.note_if(!serves_reads, Event::ReadsWithheld);
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.process.take().into_iter().for_each(|it| it.replica.store().clone().abandon());
    }
}
