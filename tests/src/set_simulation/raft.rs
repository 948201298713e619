//! Raft's part: elections, replication and snapshots. Members of the same state must hold the same.

use super::member::Member;
use super::tally::{Event, SetTally};
use crate::Rng;
use ebbdb::replica::{Consensus, StateVersion};
use ebbdb::{Code, Error, ManualClock};
use ebbdb_server::replica::simulation::{Entry, EntryId};
use parking_lot::Mutex;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};

pub const MEMBERS: usize = 3;

pub struct Raft {
    pub rng: Rng,
    pub members: [Member; MEMBERS],
    term: u64,
    leader: usize,
    /// Each committed entry, with the contents that it gave the first member to apply it.
    committed: Vec<(EntryId, Option<u64>)>,
    /// A member that no call reaches.
    pub cut_off: Option<usize>,
    /// Whether messages get lost, and syncs and applying are put off.
    pub is_rough: bool,
    pub tally: SetTally,
    trace: bool,
}

/// What a member's store knows of the set.
pub struct Seat {
    raft: Weak<Mutex<Raft>>,
    pub leads: AtomicBool,
    pub version: AtomicU64,
}

impl Consensus for Seat {
    fn leads(&self) -> bool {
        self.leads.load(SeqCst)
    }

    fn confirm(&self) -> bool {
        self.leads()
    }

    fn filling(&self) -> Option<u64> {
        Some(0)
    }

    fn version(&self) -> StateVersion {
        StateVersion(self.version.load(SeqCst))
    }

    fn commit(&self, base: StateVersion, effects: Vec<u8>) -> ebbdb::Result<()> {
        let raft = self.raft.upgrade().expect("a store commits only while its set exists");
        raft.lock().propose(Some((base, effects))).ok_or_else(|| {
            self.leads.store(false, SeqCst);
            Error::refused(Code::PRIMARY_STEPPED_DOWN, "the primary has lost its majority")
        })
    }
}

fn next_index(id: Option<EntryId>) -> u64 {
    id.map_or(0, |id| id.index + 1)
}

impl Raft {
    pub fn new(seed: u64, clock: &ManualClock, trace: bool) -> Arc<Mutex<Self>> {
        Arc::new_cyclic(|raft| {
            let mut rng = Rng::new(seed);
            let seat = || {
                Arc::new(Seat { raft: Weak::clone(raft), leads: false.into(), version: 0.into() })
            };
            Mutex::new(Self {
                members: std::array::from_fn(|_| Member::new(&mut rng, clock, seat())),
                rng,
                term: 0,
                leader: 0,
                committed: Vec::new(),
                cut_off: None,
                is_rough: true,
                tally: SetTally::default(),
                trace,
            })
        })
    }

    pub fn say(&self, step: fmt::Arguments) {
        if self.trace {
            eprintln!("term {} entry {}: {step}", self.term, self.committed.len());
        }
    }

    pub fn leader(&self) -> Option<usize> {
        Some(self.leader).filter(|&n| self.members[n].seat.leads())
    }

    fn perhaps(&mut self, one_in: usize) -> bool {
        self.is_rough && self.rng.one_in(one_in)
    }

    fn reaches(&mut self, from: usize, to: usize) -> bool {
        from == to || self.cut_off.is_none_or(|n| n != from && n != to) && !self.perhaps(12)
    }

    pub fn restart_failed(&mut self) {
        while let Some(n) = self.members.iter().position(|member| member.has_failed) {
            self.say(format_args!("RESTART {n}"));
            self.members[n].restart(&mut self.rng, &mut self.tally);
            self.check_contents(n);
        }
    }

    fn check_contents(&mut self, n: usize) -> Option<()> {
        let applied = self.members[n].call(|it| Ok(it.applied()))??;
        let found = self.members[n].contents()?;
        let Some((id, contents)) = self.committed.get_mut(applied.index as usize) else {
            panic!("{n} has applied {applied:?}, which is not committed")
        };
        assert_eq!(applied, *id, "{n} has applied another entry than was committed");
        assert_eq!(found, *contents.get_or_insert(found), "{n} holds other documents at {id:?}");
        Some(())
    }

    /// The id of the entry with this index in a member's log, if it has one.
    fn id_at(&mut self, n: usize, index: u64) -> Option<Option<EntryId>> {
        if index < next_index(self.members[n].call(|it| it.bounds())?[0]) {
            return Some(Some(self.committed[index as usize].0));
        }
        Some(self.members[n].call(|it| it.entries(index..index + 1))?.first().map(Entry::id))
    }

    fn vote(&mut self, n: usize) -> Option<()> {
        let (member, term) = (&mut self.members[n], self.term);
        if member.voted < term {
            member.call(|it| it.vote(term))?;
            member.voted = term;
        }
        Some(())
    }

    /// Has `candidate` stand. If it wins, it has applied all earlier entries, and may be told that it leads.
    pub fn elect(&mut self, candidate: usize) -> Option<()> {
        self.members[self.leader].seat.leads.store(false, SeqCst);
        self.term += 1;
        self.say(format_args!("{candidate} stands"));
        self.vote(candidate)?;
        let last = self.members[candidate].call(|it| it.bounds())?[1];
        let grants = |&n: &usize| {
            self.reaches(candidate, n)
                && self.members[n].call(|it| it.bounds()).is_some_and(|own| own[1] <= last)
                && self.vote(n).is_some()
        };
        (2 * (0..MEMBERS).filter(grants).count() > MEMBERS).then_some(())?;
        if let Some(&(newest, _)) = self.committed.last() {
            let own = self.id_at(candidate, newest.index)?;
            assert_eq!(own, Some(newest), "{candidate} is elected without a committed entry");
        }
        self.tally.note(Event::Election);
        self.leader = candidate;
        self.propose(None)
    }

    /// Has the leader append an entry, commit it and apply it.
    fn propose(&mut self, commit: Option<(StateVersion, Vec<u8>)>) -> Option<()> {
        let (leader, term) = (self.leader, self.term);
        let index = next_index(self.members[leader].call(|it| it.bounds())?[1]);
        let id = EntryId { term, index };
        self.members[leader].call(|it| it.append(vec![Entry::new(id, commit)]))?;
        let mut holders = 0;
        for n in 0..MEMBERS {
            let has_it = n == leader || self.reaches(leader, n) && self.replicate(n).is_some();
            holders += usize::from(has_it && !self.perhaps(12) && self.acknowledge(n).is_some());
        }
        (2 * holders > MEMBERS).then_some(())?;
        for index in self.committed.len() as u64..=index {
            let id = self.id_at(leader, index)??;
            self.committed.push((id, None));
            self.tally.note(Event::Commit);
        }
        self.apply(leader, index)
    }

    fn acknowledge(&mut self, n: usize) -> Option<()> {
        let member = &mut self.members[n];
        member.acknowledged = member.call(|it| it.acknowledge())?.max(member.acknowledged);
        Some(())
    }

    /// Gives a follower all of the leader's log, and perhaps has it apply what is committed.
    pub fn replicate(&mut self, n: usize) -> Option<()> {
        let leader = self.leader;
        self.vote(n)?;
        let [purged, last] = self.members[leader].call(|it| it.bounds())?;
        let own_end = next_index(self.members[n].call(|it| it.bounds())?[1]);
        let (mut end, mut shared) = (own_end.min(next_index(last)), None);
        while end > 0 && shared.is_none() {
            let own = self.id_at(n, end - 1)?;
            shared = own.filter(|_| self.id_at(leader, end - 1) == Some(own));
            end -= u64::from(shared.is_none());
        }
        // The leader may have failed meanwhile, and then nothing is known of its log.
        let applied = self.members[leader].call(|it| Ok(it.applied()))?;
        let needs_snapshot = end < next_index(purged);
        // Before a snapshot, openraft leaves alone a log that ends earlier than that.
        if end < own_end && (!needs_snapshot || own_end >= next_index(applied)) {
            self.say(format_args!("{n} truncates after {shared:?}"));
            self.acknowledge(n)?;
            self.members[n].acknowledged = self.members[n].acknowledged.min(shared);
            self.members[n].call(|it| it.truncate_after(shared))?;
            self.tally.note(Event::Truncation);
        }
        if needs_snapshot {
            end = self.send_snapshot(n)?.index + 1;
        }
        let entries = self.members[leader].call(|it| it.entries(end..next_index(last)))?;
        self.members[n].call(|it| it.append(entries))?;
        match self.committed.len().checked_sub(1).filter(|_| !self.perhaps(2)) {
            Some(newest) => self.apply(n, newest as u64),
            None => Some(()),
        }
    }

    fn send_snapshot(&mut self, n: usize) -> Option<EntryId> {
        let (pieces, last) = self.members[self.leader].call(|it| it.snapshot())?;
        let last = last.expect("a leader that has purged has applied");
        self.say(format_args!("{n} is sent a snapshot through {last:?}"));
        if self.perhaps(2) {
            let within = self.rng.pick(&[8, 40]);
            self.members[n].plan_fault(&mut self.rng, within);
        }
        self.members[n].call(|storage| {
            let mut transfer = storage.receive()?;
            pieces.iter().try_for_each(|piece| transfer.add(piece))?;
            storage.install(transfer, last)
        })?;
        self.members[n].acknowledged = self.members[n].acknowledged.max(Some(last));
        self.tally.note(Event::Install);
        self.check_contents(n).map(|()| last)
    }

    fn apply(&mut self, n: usize, through: u64) -> Option<()> {
        loop {
            let next = next_index(self.members[n].call(|it| Ok(it.applied()))?);
            // It stops at each entry whose contents are not known yet.
            let is_new = |index: &u64| self.committed[*index as usize].1.is_none();
            let Some(stop) = (next..=through).find(is_new).or((next..=through).last()) else {
                return Some(());
            };
            self.members[n].call(|it| it.apply_through(stop))?;
            self.check_contents(n)?;
        }
    }
}
