//! The role that this process has in a store, and the one place where a call is made here or sent.

use super::attach::{Approach, Attached, attach};
use super::attempts::Attempts;
use super::errand::{Errand, call_as_guest, call_as_owner};
use super::guest::Guest;
use super::host::Wanted;
use super::ownership::{Ownership, log_failure};
use super::plan::Plan;
use crate::calls::{Call, Effect};
use crate::open_store::OpenStore;
use crate::operations::refuse_inside_transaction_on;
use crate::{Error, Result};
use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak};
use std::thread;
use std::time::{Duration, Instant};

/// When a store has lost its owner, tools and readers give programs this long to take it.
const DEFERENCE: Duration = Duration::from_millis(200);
const LOOK_FOR_WRITER_EVERY: Duration = Duration::from_millis(50);
/// How long a tool that makes way holds new calls back, while it waits for those under way.
const WAIT_FOR_CALLS: Duration = Duration::from_millis(300);

pub(crate) struct Seat {
    pub plan: Plan,
    origin: forkguard::Guard,
    /// Set once this is the owner and will stay so. Its calls then need not look at `role`.
    for_good: OnceLock<Arc<OpenStore>>,
    /// `None` between two roles. The next call then finds one.
    role: ArcSwapOption<Role>,
    /// Held while a role is found or given up. It has the last failure to find one, and its time.
    changing: Mutex<Option<(Error, Instant)>>,
    roles_taken: AtomicU64,
    is_closed: AtomicBool,
    /// In a forked child, the seat that stands in for this one. Nothing else here is touched there: the
    /// threads are missing, and any lock may be held for ever.
    in_child: OnceLock<Arc<Seat>>,
}

pub(super) enum Role {
    Owner(Ownership),
    Guest(Arc<Guest>),
}

impl Seat {
    pub fn open(plan: Plan) -> Result<Arc<Self>> {
        let mut reopening = plan.clone();
        // A store that has been removed is not made anew behind its user's back.
        reopening.options.create = false;
        let seat = Self::vacant(reopening, false);
        let changing = seat.changing.lock();
        seat.take_role(&plan, Approach::AT_ONCE)?;
        drop(changing);
        // If it has just been created, this is the first that is seen of it.
        plan.check_directory().inspect_err(|_| seat.close_quietly())?;
        Ok(seat)
    }

    fn vacant(plan: Plan, is_closed: bool) -> Arc<Self> {
        let (for_good, role, changing, roles_taken, in_child) = Default::default();
        let (origin, is_closed) = (forkguard::new(), is_closed.into());
        Arc::new(Self { plan, origin, for_good, role, changing, roles_taken, is_closed, in_child })
    }

    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.origin.clone().detected_fork()
    }

    /// This seat, or the one that stands in for it in this process.
    #[inline]
    pub fn in_this_process(self: &Arc<Self>) -> &Arc<Self> {
        let mut seat = self;
        while seat.is_inherited() {
            let vacant = || Self::vacant(seat.plan.clone(), seat.is_closed.load(SeqCst));
            seat = seat.in_child.get_or_init(vacant);
        }
        seat
    }

    #[inline]
    pub fn call<'a, C: Call<'a>>(
        self: &Arc<Self>,
        call: C,
        mut errand: Errand,
    ) -> Result<C::Reply> {
        match self.for_good.get() {
            Some(store) => call_as_owner(store, call, None, &mut errand),
            None => self.call_in_any_role(call, errand),
        }
    }

    #[inline(never)]
    fn call_in_any_role<'a, C: Call<'a>>(
        self: &Arc<Self>,
        call: C,
        mut errand: Errand,
    ) -> Result<C::Reply> {
        let mut attempts = None;
        loop {
            let role = self.role()?;
            let outcome = match &*role {
                Role::Owner(Ownership { store, lease: None, .. }) => {
                    return call_as_owner(store, call, None, &mut errand);
                }
                Role::Owner(Ownership { store, lease: Some(lease), .. }) => {
                    let outcome = call_as_owner(store, call.clone(), None, &mut errand);
                    if lease.holds() {
                        return outcome;
                    }
                    errand.caller.start_over().map(|()| None)
                }
                Role::Guest(guest) => {
                    if call.nature().0 != Effect::Reads && errand.transaction.is_none() {
                        self.refuse_inside_transaction()?;
                    }
                    call_as_guest(guest, &call, &mut errand)
                }
            };
            match outcome.transpose() {
                Some(outcome) => return outcome,
                None => self.give_up(&role),
            }
            drop(role);
            self.count_restart(&mut attempts)?;
        }
    }

    /// Notes that a job starts again. A program needs no count, since it soon becomes the owner itself.
    pub fn count_restart(&self, attempts: &mut Option<Attempts>) -> Result<()> {
        if !self.plan.options.is_tool {
            return Ok(());
        }
        attempts.get_or_insert_with(|| Attempts::new(&self.plan.dir)).again()
    }

    /// The store, if this process is its owner and will stay so.
    pub fn owned(&self) -> Option<&Arc<OpenStore>> {
        self.for_good.get()
    }

    pub fn is_owner(&self) -> bool {
        let owns =
            |role: &Role| matches!(role, Role::Owner(it) if !it.store.engine().is_read_only());
        !self.is_closed.load(SeqCst) && self.role.load().as_deref().is_some_and(owns)
    }

    pub(super) fn refuse_inside_transaction(&self) -> Result<()> {
        refuse_inside_transaction_on(|| self.plan.dir.to_path_buf())
    }

    /// Whether it has had one role only, so that a frozen store still shows the state of its opening.
    pub fn has_first_role(&self) -> bool {
        self.roles_taken.load(SeqCst) == 1
    }

    fn check_open(&self) -> Result<()> {
        if self.is_closed.load(SeqCst) { Err(Error::Closed) } else { Ok(()) }
    }

    pub(super) fn role(self: &Arc<Self>) -> Result<Arc<Role>> {
        self.check_open()?;
        if let Some(role) = self.role.load_full() {
            return Ok(role);
        }
        let asked = Instant::now();
        let mut failure = self.changing.lock();
        self.check_open()?;
        if let Some(role) = self.role.load_full() {
            return Ok(role);
        }
        // Threads that have waited for one try share its failure, or their timeouts would add up.
        if let Some((error, _)) = failure.as_ref().filter(|(_, at)| *at > asked) {
            return Err(error.clone());
        }
        let deference = if self.plan.stands_by() { Duration::ZERO } else { DEFERENCE };
        let approach = Approach { deference, may_go_on: &|| self.check_open() };
        let taken = self.take_role(&self.plan, approach);
        taken.inspect_err(|error| *failure = Some((error.clone(), Instant::now())))
    }

    /// The caller holds `changing`.
    fn take_role(self: &Arc<Self>, plan: &Plan, approach: Approach) -> Result<Arc<Role>> {
        let wanted = || {
            let seat = Arc::downgrade(self);
            plan.options.is_tool.then(|| Box::new(move || make_way(seat)) as Wanted)
        };
        let mut has_waited = false;
        let open = |config| {
            let opened = Ownership::open(plan, config, wanted());
            opened.iter().filter(|_| has_waited).for_each(Ownership::expect_arrivals);
            has_waited = true;
            opened
        };
        let role = match attach(plan, approach, open)? {
            Attached::Here(owned) => Arc::new(Role::Owner(owned)),
            Attached::There(guest) => Arc::new(Role::Guest(guest)),
        };
        let (seat, watched) = (Arc::clone(self), Arc::downgrade(&role));
        match &*role {
            Role::Owner(owned) if owned.lease.is_some() => {
                self.spawn("ebbdb-lookout", move || seat.look_out_for_writer(&watched))?;
            }
            Role::Owner(owned) if !plan.options.is_tool => {
                _ = self.for_good.set(Arc::clone(&owned.store))
            }
            Role::Guest(guest) if plan.stands_by() => {
                let guest = Arc::clone(guest);
                self.spawn("ebbdb-standby", move || seat.stand_by(&guest, &watched))?;
            }
            Role::Owner(_) | Role::Guest(_) => {}
        }
        self.roles_taken.fetch_add(1, SeqCst);
        self.role.store(Some(Arc::clone(&role)));
        Ok(role)
    }

    fn spawn(&self, name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
        thread::Builder::new().name(name.into()).spawn(work).map(drop).map_err(|cause| Error::Io {
            action: "start a thread for",
            file: self.plan.dir.to_path_buf(),
            cause: cause.into(),
        })
    }

    /// Gives up `role`, unless another thread has. A reader's files are closed when its last call ends.
    pub(super) fn give_up(&self, role: &Arc<Role>) {
        let _changing = self.changing.lock();
        if self.role.load().as_ref().is_some_and(|current| Arc::ptr_eq(current, role)) {
            self.role.store(None);
            if let Role::Guest(guest) = &**role {
                guest.leave();
            }
        }
    }

    /// Takes the owner's place even while no call is made, since erasure needs an owner.
    fn stand_by(self: &Arc<Self>, guest: &Guest, role: &Weak<Role>) {
        guest.await_end();
        role.upgrade().inspect(|role| self.give_up(role));
        self.find_role();
    }

    /// Goes on trying, since whoever keeps it from the store may leave without a word.
    fn find_role(self: &Arc<Self>) {
        let (patience, mut failures) = (self.plan.tuning.patience, 0);
        while let Err(error) = self.role()
            && !matches!(error, Error::Closed)
        {
            if failures == 0 {
                let error = error.for_log();
                tracing::warn!(
                    error,
                    "the store has changed hands, and this process cannot get at it now"
                );
            }
            failures += 1;
            thread::sleep(patience / 10 * failures.min(20));
        }
    }

    fn look_out_for_writer(&self, watched: &Weak<Role>) {
        while let Some(role) = watched.upgrade() {
            if !matches!(&*role, Role::Owner(Ownership { lease: Some(it), .. }) if it.renew()) {
                return self.give_up(&role);
            }
            drop(role);
            thread::sleep(LOOK_FOR_WRITER_EVERY);
        }
    }

    /// Closes a tool's store between two of its calls. False if one of them takes too long for now.
    fn try_to_make_way(&self) -> bool {
        let (_changing, began) = (self.changing.lock(), Instant::now());
        let Some(role) = self.role.swap(None) else { return true };
        while Arc::strong_count(&role) > 1 {
            // The call may be a transaction, whose thread is waiting for a role in turn.
            if began.elapsed() >= WAIT_FOR_CALLS {
                self.role.store(Some(role));
                return false;
            }
            thread::sleep(WAIT_FOR_CALLS / 300);
        }
        true
    }

    pub fn close(&self) -> Result<()> {
        self.refuse_inside_transaction()?;
        self.end(Ownership::close)
    }

    /// As [`Seat::close`], for a store whose last handle is dropped.
    pub fn close_quietly(&self) {
        log_failure(self.end(Ownership::close));
    }

    #[cfg(feature = "simulation")]
    pub fn abandon(&self) {
        _ = self.end(|owned| {
            owned.abandon();
            Ok(())
        });
    }

    fn end(&self, close: fn(&Ownership) -> Result<()>) -> Result<()> {
        self.is_closed.store(true, SeqCst);
        let _changing = self.changing.lock();
        match self.role.swap(None).as_deref() {
            Some(Role::Owner(owned)) => return close(owned),
            Some(Role::Guest(guest)) => guest.leave(),
            None => {}
        }
        Ok(())
    }
}

/// Has a tool hand its store over, and go on as a guest.
fn make_way(seat: Weak<Seat>) {
    let hand_over = move || {
        let Some(seat) = seat.upgrade() else { return };
        while !seat.try_to_make_way() {
            thread::sleep(WAIT_FOR_CALLS / 10);
        }
        if seat.plan.stands_by() {
            seat.find_role();
        }
    };
    // Without a thread the tool stays the owner, and the program its guest.
    _ = thread::Builder::new().name("ebbdb-handover".into()).spawn(hand_over);
}
