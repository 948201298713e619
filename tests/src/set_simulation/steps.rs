//! What happens to a set between and during its client's writes.

use super::ThreeMembers;
use super::client::MARKER;
use super::raft::MEMBERS;
use super::tally::Event;
use crate::at;
use ebbdb::Code;
use ebbdb::replica::Replica;
use ebbdb::simulation::Steps;
use memchr::memmem;
use std::sync::atomic::Ordering::SeqCst;

/// Far more elections than the faults can spoil.
const MOST_ELECTIONS: usize = 1000;

impl ThreeMembers {
    pub(super) fn act(&mut self) {
        let (n, choice) = (self.rng.below(MEMBERS), self.rng.below(100));
        self.raft.lock().restart_failed();
        self.raft.lock().say(format_args!("step {choice} on {n}"));
        match choice {
            0..40 => self.write(),
            40..58 => {
                let within = self.rng.pick(&[3, 10, 40]);
                self.raft.lock().members[n].plan_fault(&mut self.rng, within);
            }
            58..63 => self.raft.lock().members[n].stop(),
            // All lose power at once.
            63 => self.raft.lock().members.iter_mut().for_each(|member| member.stop()),
            64..68 => self.raft.lock().cut_off = Some(n).filter(|_| !self.rng.one_in(3)),
            68..75 => drop(self.raft.lock().members[n].call(|it| it.erase())),
            75..80 => drop(self.raft.lock().members[n].call(|it| it.purge())),
            80..85 => drop(self.on(n, |it| it.store().flush())),
            85..89 => drop(self.on(n, |it| it.store().reclaim())),
            89..91 => drop(self.on(n, |it| it.sync())),
            91..94 => drop(self.on_leader(|it| it.store().expire().and_then(|()| it.mark_time()))),
            94..99 => {
                self.time += self.rng.pick(&[1, 700, 9_000]);
                self.clock.set(at(self.time));
                self.client.expire(self.time);
            }
            _ => self.check_erasure(),
        }
    }

    /// Makes a call of a member's store. It may fail only for a lost majority, or if a disk gives cause.
    fn on<T>(
        &mut self,
        n: usize,
        call: impl FnOnce(&Replica) -> ebbdb::Result<T>,
    ) -> Result<T, Code> {
        let replica = self.raft.lock().members[n].process.as_ref().map(|it| it.replica.clone());
        let error = match call(&replica.expect("each member has been started")) {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let mut raft = self.raft.lock();
        raft.say(format_args!("  -> {error}"));
        match error.code() {
            Code::PRIMARY_STEPPED_DOWN | Code::NOT_WRITABLE_PRIMARY => {}
            // A store goes on after that, and its operator makes room.
            Code::OUT_OF_DISK_SPACE if raft.members[n].is_struck() => {
                raft.tally.note(Event::DiskFull);
                raft.members[n].heal();
            }
            _ => raft.members[n].fail(&error),
        }
        Err(error.code())
    }

    /// The same on the primary, which is elected first if there is none.
    pub(super) fn on_leader<T>(
        &mut self,
        call: impl FnOnce(&Replica) -> ebbdb::Result<T>,
    ) -> Result<T, Code> {
        for _ in 0..MOST_ELECTIONS {
            let mut raft = self.raft.lock();
            raft.restart_failed();
            if let Some(leader) = raft.leader() {
                drop(raft);
                return self.on(leader, call);
            }
            let candidate = self.rng.below(MEMBERS);
            if raft.elect(candidate).is_some() {
                let member = &raft.members[candidate];
                let duties =
                    member.process.as_ref().expect("it has been elected").replica.inherit();
                member.seat.leads.store(true, SeqCst);
                let seat = std::sync::Arc::clone(&member.seat);
                drop(raft);
                if self.on(candidate, |_| duties.carry_out()).is_err() {
                    seat.leads.store(false, SeqCst);
                }
            }
        }
        panic!("no primary is elected");
    }

    /// Once the members are in touch and have done their chores, only live versions are left in any file.
    fn check_erasure(&mut self) {
        let mut raft = self.raft.lock();
        (raft.cut_off, raft.is_rough) = (None, false);
        raft.members.iter_mut().for_each(|member| member.heal());
        drop(raft);
        if self.do_all_chores().is_some() {
            let (live, raft) = (self.client.live_markers(), self.raft.lock());
            for (n, [store, log]) in raft.members.iter().map(|it| &it.disks).enumerate() {
                let of_store = store.names().into_iter().flat_map(|name| store.decoded(&name));
                let of_log = log.names().into_iter().map(|name| log.contents(&name));
                let mut found =
                    Vec::from_iter(of_store.chain(of_log).flat_map(|it| markers_in(&it)));
                assert!(
                    live.iter().all(|it| found.contains(it)),
                    "the search misses a marker on {n}"
                );
                found.retain(|marker| !live.contains(marker));
                assert!(found.is_empty(), "{n} has not erased {found:?}");
            }
            drop(raft);
            self.raft.lock().tally.note(Event::ErasureCheck);
        }
        self.raft.lock().is_rough = true;
    }

    /// `None` if a member has failed in them, from an earlier fault.
    fn do_all_chores(&mut self) -> Option<()> {
        self.on_leader(|it| it.store().expire()).ok()?;
        // A file of the log goes only when the log has grown past the entries that were truncated from it.
        for _ in 0..4 {
            (0..4).try_for_each(|_| self.on_leader(Replica::mark_time)).ok()?;
            self.raft.lock().members.iter_mut().try_for_each(|it| it.call(|it| it.erase()))?;
        }
        (0..MEMBERS).try_for_each(|n| self.on(n, |it| it.store().compact().map(drop))).ok()?;
        self.raft.lock().members.iter().all(|member| !member.has_failed).then_some(())
    }
}

fn markers_in(bytes: &[u8]) -> Vec<String> {
    let marker = |start: usize| {
        let end = start + bytes[start..].iter().take(32).position(|&byte| byte == b'>')?;
        str::from_utf8(&bytes[start..=end]).ok().map(String::from)
    };
    memmem::find_iter(bytes, MARKER).filter_map(marker).collect()
}
