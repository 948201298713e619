//! What all inspections share: a store whose clock stands still, and the damage that they pass over.

use super::{Damage, Inspection, clock_doubt};
use crate::calls::inspections::Timed;
use crate::calls::{Call, Caller};
use crate::offline::reader_of;
use crate::sharing::here_or_there;
use crate::storage::{Engine, Inspector, OnFault, inspect};
use crate::{Error, ManualClock, Options, Result};
use bson::DateTime;
use std::collections::BTreeSet;
use std::path::Path;

const MAX_DAMAGE: usize = 100;

/// One kind of inspection.
pub(crate) trait Look {
    type Found;

    fn find(&self, sight: Sight) -> Result<Self::Found>;
}

pub(crate) struct Sight<'a> {
    pub engine: &'a Engine,
    pub inspector: &'a Inspector,
    pub fault: OnFault<'a>,
    /// Whether opening the store has met damage.
    pub is_damaged: bool,
    pub caller: &'a mut dyn Caller,
}

#[derive(Default)]
struct Faults(BTreeSet<Damage>);

impl Faults {
    fn note(&mut self, error: Error) -> Result<()> {
        if !error.is_damage() {
            return Err(error);
        }
        if self.0.len() < MAX_DAMAGE {
            self.0.insert(Damage::from(error));
        }
        Ok(())
    }

    /// The inspection of `engine`, with nothing yet of the clock and the files.
    fn inspection<L: Look>(
        &mut self,
        look: &L,
        (engine, inspector): (&Engine, &Inspector),
        caller: &mut dyn Caller,
    ) -> Result<Inspection<L::Found>> {
        let (is_damaged, fault) = (!self.0.is_empty(), &mut |error| self.note(error));
        Ok(Inspection {
            found: look.find(Sight { engine, inspector, fault, is_damaged, caller })?,
            now: engine.clock().now(),
            clock_doubt: None,
            commits_in_log: 0,
            owner: None,
            unreadable: Vec::new(),
            damage: self.0.iter().cloned().collect(),
        })
    }
}

/// Looks at the store in `dir`, through its owner if it has one.
pub(super) fn look<'a, L>(dir: &Path, look: &L, caller: &mut dyn Caller) -> Result<L::Reply>
where
    L: Look + Timed + Call<'a, Reply = Inspection<L::Found>>,
{
    let plan = reader_of(dir, Options::default().clock(ManualClock::new(look.now())))?;
    let at_files = |config, caller: &mut dyn Caller| {
        let ((engine, unopened), mut faults) = (inspect::open(config)?, Faults::default());
        unopened.into_iter().try_for_each(|error| faults.note(error))?;
        let inspector = Inspector::of(&engine)?;
        let unreadable =
            inspect::unreadable_segments(&engine, &inspector, &mut |e| faults.note(e))?;
        let inspection = faults.inspection(look, (&engine, &inspector), caller)?;
        Ok(Inspection { commits_in_log: inspector.commits(), unreadable, ..inspection })
    };
    let mut inspection =
        here_or_there(&plan, look, caller, at_files).map_err(Error::with_advice)?;
    if inspection.owner.is_none() {
        inspection.clock_doubt = clock_doubt(dir)?;
    }
    Ok(inspection)
}

/// Looks at a store that this process has open, as it is now and by a clock that stands at `now`.
pub(crate) fn look_at_open<L: Look>(
    engine: &Engine,
    now: DateTime,
    look: &L,
    caller: &mut dyn Caller,
) -> Result<Inspection<L::Found>> {
    let frozen = engine.frozen(now)?;
    let inspection =
        Faults::default().inspection(look, (&frozen, &Inspector::of(&frozen)?), caller)?;
    let (clock_doubt, owner) = (inspect::clock_doubt(engine), Some(std::process::id()));
    Ok(Inspection { clock_doubt, owner, ..inspection })
}
