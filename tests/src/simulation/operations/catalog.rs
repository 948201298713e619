//! Changes to the catalog that take one commit.

use crate::simulation::model::{Cap, Field, Index, Name, State};
use crate::simulation::world::{DATABASE, Outcome, World};
use bson::{Document, doc};

impl World {
    pub fn any_lifetime(&mut self) -> i32 {
        let horizon_secs = self.mix.horizon as i32 / 1_000;
        self.rng.pick(&[0, 0, 1, horizon_secs / 2, horizon_secs * 4])
    }

    pub fn drop_index(&mut self) {
        let Some((name, Index { field, .. })) = self.any_index(|_| true) else { return };
        self.command(DATABASE, doc! { "dropIndexes": name, "index": field.name() }, |state| {
            let now = state.final_through();
            state.table(name).set_index(field, None, now);
        });
    }

    /// Gives an index of dates another lifetime, or its first.
    pub fn change_lifetime(&mut self) {
        let chosen = self.any_index(|index| index.is_ready() && index.field.holds_dates());
        let (Some((name, index)), secs) = (chosen, self.any_lifetime()) else { return };
        if self.state().tables[name].cap.is_some() || index.ttl_secs == Some(secs) {
            return;
        }
        let change = doc! { "name": index.field.name(), "expireAfterSeconds": secs };
        self.command(DATABASE, doc! { "collMod": name, "index": change }, |state| {
            let (now, changed) = (state.final_through(), Index { ttl_secs: Some(secs), ..index });
            state.table(name).set_index(index.field, Some(changed), now);
        });
    }

    /// Creates a capped collection, in place of another if need be, or changes the limits of one.
    pub fn set_cap(&mut self) {
        let name = self.any_name();
        let (bytes, documents) = (self.rng.pick(&[1_024, 4_096]), self.rng.pick(&[2, 5, 40]));
        let command = match self.state().tables.get(name).map(|table| table.cap) {
            None => doc! { "create": name, "capped": true, "size": bytes, "max": documents },
            Some(Some(_)) => doc! { "collMod": name, "cappedSize": bytes, "cappedMax": documents },
            Some(None) if self.rng.one_in(3) => {
                self.drop_named(name);
                if self.has_ended() || self.state().tables.contains_key(name) {
                    return;
                }
                doc! { "create": name, "capped": true, "size": bytes, "max": documents }
            }
            Some(None) => return,
        };
        self.command(DATABASE, command, |state| {
            state.table(name).cap = Some(Cap { bytes, documents });
        });
    }

    /// Drops whichever collection has the new name, in the same commit.
    pub fn rename(&mut self) {
        let (from, to) = (self.any_name(), self.any_name());
        if from == to || !self.state().tables.contains_key(from) {
            return;
        }
        let [source, target] = [from, to].map(|name| format!("{DATABASE}.{name}"));
        let command = doc! { "renameCollection": source, "to": target, "dropTarget": true };
        self.command("admin", command, |state| {
            let table = state.tables.remove(from).expect("the collection exists");
            state.drop_table(to);
            state.tables.insert(to, table);
        });
    }

    pub fn drop_collection(&mut self) {
        let name = self.any_name();
        self.drop_named(name);
    }

    fn drop_named(&mut self, name: Name) {
        self.command(DATABASE, doc! { "drop": name }, |state| state.drop_table(name));
    }

    fn any_index(&mut self, wanted: fn(&Index) -> bool) -> Option<(Name, Index)> {
        let name = self.any_name();
        let table = self.history.current.tables.get(name)?;
        let indexes = Field::ALL.into_iter().filter_map(|field| table.index(field).copied());
        let indexes: Vec<_> = indexes.filter(wanted).collect();
        (!indexes.is_empty()).then(|| (name, self.rng.pick(&indexes)))
    }

    /// Runs a command that the store has no reason to refuse.
    pub(super) fn command(
        &mut self,
        database: &str,
        command: Document,
        change: impl FnOnce(&mut State),
    ) {
        self.say(format_args!("  {command}"));
        let outcome = self.call(|store| store.database(database).run_command(command));
        if let Outcome::Refused(error) = &outcome {
            panic!("a command was refused: {error}");
        }
        self.follow(&outcome, change);
    }
}
