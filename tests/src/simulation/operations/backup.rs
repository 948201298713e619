//! Backups onto a second disk, which may crash too.
//!
//! A backup keeps segments mapped while others retire them, so it is what meets a disk that refuses
//! to remove mapped files.

use crate::disk::{Fault, SimDisk, When};
use crate::simulation::checks::{Contents, open_long_ago};
use crate::simulation::model::State;
use crate::simulation::tally::Event;
use crate::simulation::world::World;
use ebbdb::simulation::{Pause, Steps};

impl World {
    /// A backup holds exactly what was live when it began. One that failed never passes for less.
    pub fn back_up(&mut self) {
        let (target, store) = (SimDisk::new(self.rng.next_u64()), self.store().clone());
        if self.rng.one_in(3) {
            let fault = self.rng.pick(&[Fault::Crash, Fault::Io, Fault::Full]);
            target.fail(fault, When::After(self.rng.below(50) as u64));
        }
        let mut expected = self.state().clone();
        expected.expire_undelivered();

        let (pause, refused) = (self.tuning().pause, self.disk.removals_refused());
        let between_parts = |_| pause.iter().for_each(|pause| pause(Pause::Written));
        let copied = self.lend(|| store.backup_to(target.mount(), between_parts));
        let refused = self.disk.removals_refused() - refused;
        self.tally.note_many(Event::RemovalRefused, refused);
        target.power_loss(self.rng.next_u64());

        if let Err(error) = &copied {
            assert!(target.faults_struck() > 0, "a backup failed without cause: {error}");
        }
        if copied.is_ok() || open_long_ago(&target).is_ok() {
            check_backup(&target, &expected);
        }
    }
}

fn check_backup(disk: &SimDisk, expected: &State) {
    if let Some(difference) = Contents::on_disk(disk, true).difference_from(expected) {
        panic!("a backup has {difference}");
    }
}
