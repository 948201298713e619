//! What can be done to the store, and how one of those things is chosen.
//!
//! To add an operation, write a method of `World` that makes the call with `World::call` and tells
//! the model with `World::follow`, and give it a row in [`OPERATIONS`].

mod backup;
mod builds;
mod catalog;
mod deliveries;
mod faults;
mod jumps;
mod long_reads;
mod maintenance;
mod mix;
mod open_transactions;
mod reads;
mod time;
mod watcher;
mod writes;

pub use jumps::Jump;
pub use long_reads::LongRead;
pub use mix::Mix;
pub use open_transactions::Interleaved;
pub use reads::OpenCursor;
pub use watcher::Watcher;

use super::tally::Event;
use super::world::World;
use ebbdb::simulation::Pause;

pub struct Operation {
    pub name: &'static str,
    /// How often it is chosen, before a seed's [`Mix`] changes that.
    weight: usize,
    /// It can interrupt only the steps that take none of these locks.
    needs: Busy,
    run: fn(&mut World),
}

/// The engine's locks on maintenance.
#[derive(Clone, Copy, Default)]
pub struct Busy {
    flushing: bool,
    rewriting: bool,
    mapping_ids: bool,
}

const NOTHING: Busy = Busy { flushing: false, rewriting: false, mapping_ids: false };
const FLUSHER: Busy = Busy { flushing: true, ..NOTHING };
const COMPACTOR: Busy = Busy { rewriting: true, ..NOTHING };
const BOTH: Busy = Busy { rewriting: true, ..FLUSHER };
const ID_MAPPER: Busy = Busy { mapping_ids: true, ..NOTHING };
/// For closing, and for the checks that no step holds a file.
const ALL: Busy = Busy { mapping_ids: true, ..BOTH };

const fn row(name: &'static str, weight: usize, needs: Busy, run: fn(&mut World)) -> Operation {
    Operation { name, weight, needs, run }
}

pub const OPERATIONS: &[Operation] = &[
    row("insert", 30, NOTHING, World::insert),
    row("insert many", 30, NOTHING, World::insert_many),
    row("replace", 50, NOTHING, World::replace),
    row("extend", 20, NOTHING, World::extend),
    row("update many", 8, NOTHING, World::update_many),
    row("delete", 20, NOTHING, World::delete),
    row("delete many", 5, NOTHING, World::delete_many),
    row("transaction", 40, NOTHING, World::transaction),
    row("use an open transaction", 150, NOTHING, World::use_open_transaction),
    row("watch", 60, NOTHING, World::watch),
    row("tell of expiry", 15, NOTHING, World::tell_of_expiry),
    row("query", 20, NOTHING, World::query),
    row("read everything", 5, NOTHING, |world| world.check_contents()),
    row("use a cursor", 30, NOTHING, World::use_cursor),
    row("read for long", 15, NOTHING, World::read_for_long),
    row("link a segment", 2, NOTHING, World::link_segment),
    row("build a TTL index", 12, BOTH, World::build_ttl_index),
    row("build another index", 12, BOTH, World::build_other_index),
    row("drop an index", 8, NOTHING, World::drop_index),
    row("change a lifetime", 8, NOTHING, World::change_lifetime),
    row("create or change a cap", 3, NOTHING, World::set_cap),
    row("turn expireInto on or off", 6, NOTHING, World::toggle_delivery),
    row("consume the queue", 8, NOTHING, World::consume_queue),
    row("rename", 2, NOTHING, World::rename),
    row("drop", 1, NOTHING, World::drop_collection),
    row("advance the clock", 25, NOTHING, World::advance_clock),
    row("go to a deadline", 15, NOTHING, World::go_to_deadline),
    row("step the clock back", 10, NOTHING, World::step_clock_back),
    row("jump ahead and back", 8, NOTHING, World::jump_ahead_and_back),
    row("put the clock in doubt", 10, NOTHING, World::jump_ahead),
    row("correct a clock in doubt", 12, NOTHING, World::correct_clock),
    row("trust a clock in doubt", 3, NOTHING, World::trust_clock),
    row("outlast a doubt", 4, NOTHING, World::outlast_doubt),
    row("check for a doubt", 5, NOTHING, |world| world.check_doubt()),
    row("check the directory", 5, NOTHING, World::check_directory),
    row("expire", 15, NOTHING, World::expire),
    row("sync", 8, NOTHING, World::sync),
    row("flush", 25, FLUSHER, World::flush),
    row("compactor round", 20, COMPACTOR, World::compactor_round),
    row("erase when due", 20, COMPACTOR, World::erase_when_due),
    row("map ids", 25, ID_MAPPER, World::map_ids),
    row("sweep", 12, ALL, World::sweep),
    row("wait for erasure", 3, ALL, World::wait_for_erasure),
    row("compact", 4, ALL, World::compact),
    // It takes no lock. Claiming one keeps closing and the checks for leaks out of its middle.
    row("back up", 6, FLUSHER, World::back_up),
    row("close", 4, ALL, World::close),
    row("kill", 10, NOTHING, |world| world.disk.kill()),
    row("plan a crash", 60, NOTHING, World::plan_crash),
    row("plan a fault", 25, NOTHING, World::plan_fault),
    row("fill or free the disk", 8, NOTHING, World::fill_or_free_disk),
];

impl World {
    /// Does one operation, of those that can be done now.
    pub fn act(&mut self) {
        let busy = self.process.busy;
        let weight = |position: usize| {
            let needs = OPERATIONS[position].needs;
            let waits = (needs.flushing && busy.flushing)
                || (needs.rewriting && busy.rewriting)
                || (needs.mapping_ids && busy.mapping_ids);
            if waits { 0 } else { self.mix.weights[position] }
        };
        let mut ticket = self.rng.below((0..OPERATIONS.len()).map(weight).sum());
        let chosen = (0..OPERATIONS.len())
            .find(|&position| ticket.checked_sub(weight(position)).map(|t| ticket = t).is_none());
        self.run(chosen.expect("the ticket is below the sum"));
    }

    pub fn act_as(&mut self, name: &str) {
        self.run(OPERATIONS.iter().position(|op| op.name == name).expect("a known operation"));
    }

    fn run(&mut self, position: usize) {
        let (operation, outer) = (&OPERATIONS[position], self.process.busy);
        self.say(format_args!("{}", operation.name));
        self.tally.note_operation(position);
        self.process.busy.flushing |= operation.needs.flushing;
        self.process.busy.rewriting |= operation.needs.rewriting;
        self.process.busy.mapping_ids |= operation.needs.mapping_ids;
        (operation.run)(self);
        self.process.busy = outer;
    }

    /// Perhaps does what other threads might while one is at `pause`.
    pub fn interrupt(&mut self, pause: Pause) {
        if !self.mix.interrupts_one_in.is_some_and(|n| self.rng.one_in(n)) || self.has_ended() {
            return;
        }
        if pause == Pause::Planned {
            self.tally.note(Event::MidCommitRead);
            return self.query();
        }
        let outer = self.process.busy;
        if matches!(pause, Pause::Building | Pause::Validating) {
            // A build holds no lock here. Flushes may come, but no second build and no closing.
            let held = if self.rng.one_in(2) { FLUSHER } else { COMPACTOR };
            self.process.busy = Busy { mapping_ids: outer.mapping_ids, ..held };
        }
        if matches!(pause, Pause::Published | Pause::Prepared | Pause::Blanking)
            && self.rng.one_in(8)
        {
            self.plan_crash_in_checkpoint();
        }
        self.process.depth += 1;
        for _ in 0..=self.rng.below(4) {
            self.process.interruptions += 1;
            self.tally.note(Event::MidStep);
            self.act();
            if self.has_ended() {
                self.tally.note(Event::CrashInMidStep);
                break;
            }
        }
        self.process.depth -= 1;
        self.process.busy = outer;
    }
}
