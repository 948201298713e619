//! Building indexes, and finishing builds that were interrupted.

use crate::simulation::model::{Field, Index, Name, Stage, State};
use crate::simulation::tally::Event;
use crate::simulation::world::{Outcome, World, collection};
use ebbdb::Error;
use ebbdb::simulation::Steps;

impl World {
    pub fn build_ttl_index(&mut self) {
        let field = self.rng.pick(&[Field::Seen, Field::Seen, Field::Until]);
        let ttl_secs = (!self.rng.one_in(8)).then_some(self.any_lifetime());
        self.build(field, ttl_secs, false);
    }

    pub fn build_other_index(&mut self) {
        let field = self.rng.pick(&[Field::Owner, Field::Tags, Field::Marker]);
        let unique = field != Field::Marker && !self.rng.one_in(3);
        self.build(field, None, unique);
    }

    fn build(&mut self, field: Field, ttl_secs: Option<i32>, unique: bool) {
        if let Some((name, index)) = self.state().unfinished() {
            return self.resume_build(name, index);
        }
        let (name, partial, background) = (self.any_name(), self.rng.one_in(3), self.rng.one_in(2));
        let table = self.state().tables.get(name);
        if table
            .is_some_and(|t| t.index(field).is_some() || (t.cap.is_some() && ttl_secs.is_some()))
        {
            return;
        }
        let may_tell = table.is_some_and(|t| t.delivers)
            || (self.state().may_be_watched && ttl_secs.is_some());
        let background = background && !may_tell;
        let index = Index { field, ttl_secs, unique, partial, background, stage: Stage::Building };
        self.say(format_args!("  {name}: {index:?}"));
        let begin = move |index| {
            move |state: &mut State| {
                let now = state.final_through();
                state.table(name).set_index(field, Some(index), now);
            }
        };
        let planned = self.process.planned;
        let outcome = self.call_after(begin(index), |store| {
            collection(store, name).create_index(index.request()).map(drop)
        });
        // In a collection that has no versions, the first commit is the whole build.
        if matches!(outcome, Outcome::CutOff)
            && self.process.planned == planned + 1
            && self
                .state()
                .tables
                .get(name)
                .is_none_or(|t| t.live(self.state().final_through()).count() == 0)
        {
            self.doubt(begin(Index { stage: Stage::Ready, ..index }));
        }
        self.follow_build(&outcome);
    }

    fn resume_build(&mut self, name: Name, index: Index) {
        self.tally.note_many(Event::BuildResumed, usize::from(index.background));
        let outcome = self.call(|store| match index.background {
            true => store.resume_builds(),
            false => collection(store, name).create_index(index.request()).map(drop),
        });
        self.process.has_dropped_index |= index.background && self.process.build_met_duplicates;
        self.follow_build(&outcome);
    }

    fn follow_build(&mut self, outcome: &Outcome<()>) {
        let met_duplicates = std::mem::take(&mut self.process.build_met_duplicates);
        // It has never begun, or something in the middle of it has dropped the index.
        let Some((name, index)) = self.state().unfinished() else {
            let began = matches!(outcome, Outcome::Done(()) | Outcome::Refused(_));
            return self.tally.note_many(Event::BuildAborted, usize::from(began));
        };
        let is_sound =
            !self.state().tables[name].has_duplicates(&index, self.state().final_through());
        match outcome {
            Outcome::Done(()) => {
                assert!(is_sound, "{index:?} was built over duplicates");
                self.tally.note(Event::BuildDone);
                return self.commit(|state| state.advance_build(Some(Stage::Ready)));
            }
            Outcome::Refused(error) => {
                let rightly = matches!(error, Error::DuplicateKey(_)) && met_duplicates;
                assert!(rightly, "{index:?} was refused: {error}");
                self.tally.note(Event::BuildRefused);
            }
            Outcome::CutOff if is_sound => {
                self.doubt(|state| state.advance_build(Some(Stage::Ready)))
            }
            Outcome::CutOff | Outcome::Failed => {}
        }
        // A build that fails drops its index, unless the disk fails that too.
        if !self.lists_index(name, index.field) {
            return self.commit(|state| state.advance_build(None));
        }
        let had_trouble = self.process.disk_was_small || self.was_struck();
        assert!(had_trouble, "{index:?} has outlived its failed build");
        self.history.current.assume_stage(Stage::Interrupted);
        if self.has_ended() {
            self.doubt(|state| state.advance_build(None));
        }
    }
}
