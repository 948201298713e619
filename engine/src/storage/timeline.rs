//! Keeps a document that one reader saw expire from being extended by a commit still in flight.
//!
//! A writer announces itself here and reads the clock in one step. A view's `settled` time is one
//! that no unpublished commit was planned before. A reader may hide a document whose deadline is no
//! later than that, since every writer from then on finds it expired too. For a later deadline it
//! must first [`Timeline::settle`], and look again.

use super::ids::Seq;
use super::time::{RisingTime, UnixMillis};
use super::view::View;
use crate::Clock;
use arc_swap::{ArcSwap, Guard};
use parking_lot::{Condvar, Mutex};
use std::collections::VecDeque;
use std::sync::Arc;

pub struct Timeline {
    clock: Arc<dyn Clock>,
    view: ArcSwap<View>,
    /// Also held while anything is published, so its holder sees a view that stands still.
    flights: Mutex<Flights>,
    landed: Condvar,
}

#[derive(Default)]
struct Flights {
    /// Each announced commit's ticket and time, oldest first.
    queue: VecDeque<(Ticket, UnixMillis)>,
    issued: u64,
    /// When the commit was planned that the members of a replica set are agreeing on. Other commits
    /// and views are published meanwhile, so it is not in the queue.
    proposed: Option<(Ticket, UnixMillis)>,
}

impl Flights {
    /// When the first unpublished commit was planned, or `otherwise` if there is none.
    fn earliest(&self, otherwise: UnixMillis) -> UnixMillis {
        self.held(self.queue.front().map_or(otherwise, |(_, planned)| *planned))
    }

    fn held(&self, time: UnixMillis) -> UnixMillis {
        self.proposed.map_or(time, |(_, planned)| planned.min(time))
    }
}

/// A commit that has been handed over for agreement. Dropping it lets readers go on.
pub struct Proposed<'a>(&'a Timeline);

impl Drop for Proposed<'_> {
    fn drop(&mut self) {
        self.0.flights.lock().proposed = None;
        self.0.landed.notify_all();
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Ticket(u64);

/// A commit between its reading of the clock and its publication. Dropping it withdraws it.
pub struct Flight<'a> {
    timeline: &'a Timeline,
    ticket: Option<Ticket>,
    /// The time that the commit is planned at: the highest seen.
    pub now: UnixMillis,
    /// What the clock read, if that was lower.
    pub stepped_back_to: Option<UnixMillis>,
}

/// A view, and a commit and two times to read it at.
pub struct Moment {
    pub view: Guard<Arc<View>>,
    pub seq: Seq,
    pub now: UnixMillis,
    pub settled: UnixMillis,
}

impl Timeline {
    pub fn new(clock: Arc<dyn Clock>, view: View) -> Self {
        let view = ArcSwap::from_pointee(view);
        Self { clock, view, flights: Mutex::default(), landed: Condvar::new() }
    }

    pub fn clock(&self) -> &Arc<dyn Clock> {
        &self.clock
    }

    pub fn view(&self) -> Arc<View> {
        self.view.load_full()
    }

    pub fn is_current(&self, view: &Arc<View>) -> bool {
        Arc::ptr_eq(&self.view.load(), view)
    }

    /// The present, for a caller that hides nothing on its account.
    #[inline]
    pub fn glance(&self) -> Moment {
        let view = self.view.load();
        // In this order: what `settled` vouches for is in `seq`, and `now` is after all of that.
        let (settled, seq) = (view.settled.get(), view.published.get());
        let now = view.highest.raise(self.clock.now().into());
        Moment { view, seq, now, settled }
    }

    /// The present, without waiting for anything.
    #[inline]
    pub fn moment(&self) -> Moment {
        let moment = self.glance();
        // At most once a millisecond, and it spares a long scan from having to start again.
        if moment.settled < moment.now
            && let Some(flights) = self.flights.try_lock()
            && flights.earliest(moment.now) >= moment.now
        {
            return self.settled_moment(&flights);
        }
        moment
    }

    /// Waits for the commits that were planned before now. Every deadline is certain in the result.
    pub fn settle(&self) -> Moment {
        let mut flights = self.flights.lock();
        let now = self.view.load().highest.raise(self.clock.now().into());
        // By ticket as well as time: after a step back, new commits are planned before `now` too.
        let newest = Ticket(flights.issued);
        while flights
            .queue
            .front()
            .into_iter()
            .chain(&flights.proposed)
            .any(|&(ticket, at)| ticket <= newest && at < now)
        {
            self.landed.wait(&mut flights);
        }
        self.settled_moment(&flights)
    }

    fn settled_moment(&self, flights: &Flights) -> Moment {
        let view = self.view.load();
        let present = view.highest.raise(self.clock.now().into());
        let now = view.settled.raise(flights.earliest(present));
        Moment { seq: view.published.get(), view, now, settled: now }
    }

    /// Announces a commit. The caller holds the writer lock.
    pub fn announce(&self) -> Flight<'_> {
        let mut flights = self.flights.lock();
        let view = self.view.load();
        // Before the clock is read, or a reader's later reading would look like a step back.
        let highest = view.highest.get();
        let clock = UnixMillis::from(self.clock.now());
        let now = view.highest.raise(clock);
        flights.issued += 1;
        let ticket = Ticket(flights.issued);
        flights.queue.push_back((ticket, now));
        let stepped_back_to = (clock < highest).then_some(clock);
        Flight { timeline: self, ticket: Some(ticket), now, stepped_back_to }
    }

    /// Publishes every commit through `seq` together with a new view. The caller holds the writer
    /// lock, and has made those commits durable. With `restart`, time begins again from there.
    pub fn replace(&self, mut next: View, seq: Seq, restart: Option<UnixMillis>) {
        let mut flights = self.flights.lock();
        let old = self.view.load_full();
        let newest = flights.queue.back().map_or(UnixMillis::DAWN, |(_, planned)| *planned);
        next.generation = old.generation + 1;
        next.published.set(seq);
        next.highest = RisingTime::new(restart.unwrap_or(old.highest.get()));
        next.settled =
            RisingTime::new(restart.unwrap_or(old.settled.get().max(flights.held(newest))));
        self.view.store(Arc::new(next));
        flights.queue.clear();
        drop(flights);
        self.landed.notify_all();
    }
}

impl<'a> Flight<'a> {
    /// Keeps its place in time while the writer lock is given up. There is one such at a time.
    pub fn propose(self) -> Proposed<'a> {
        self.timeline.flights.lock().proposed = self.ticket.map(|ticket| (ticket, self.now));
        Proposed(self.timeline)
    }

    /// Publishes every commit through `seq`, all of which are as durable as they were asked to be.
    pub fn land(mut self, seq: Seq) {
        let mut flights = self.timeline.flights.lock();
        // A later commit that shared the sync may have done it already.
        let landing = flights.queue.partition_point(|(ticket, _)| Some(*ticket) <= self.ticket);
        if landing > 0 {
            flights.queue.drain(..landing);
            let view = self.timeline.view.load();
            view.published.set(seq);
            view.settled.raise(flights.earliest(self.now));
            self.timeline.landed.notify_all();
        }
        self.ticket = None;
    }
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        if let Some(own) = self.ticket {
            self.timeline.flights.lock().queue.retain(|(ticket, _)| *ticket != own);
            self.timeline.landed.notify_all();
        }
    }
}
