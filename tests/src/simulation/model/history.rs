//! The states that a crash may leave.

use super::State;

#[derive(Default)]
pub struct History {
    /// What the last acknowledged commit left.
    pub current: State,
    /// From the last durable state up to the current one. Only power loss goes back to these.
    pub earlier: Vec<State>,
    /// What a commit leaves that was cut off by a crash or a failed sync, if it is there.
    pub doubtful: Vec<State>,
}

impl History {
    pub fn push(&mut self, next: State) {
        self.earlier.push(std::mem::replace(&mut self.current, next));
    }

    /// Every acknowledged commit is durable from now on.
    pub fn synced(&mut self) {
        self.earlier.clear();
    }

    /// Nothing but the current state can be found from now on.
    pub fn settle(&mut self) {
        self.earlier.clear();
        self.doubtful.clear();
    }
}
