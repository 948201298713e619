use super::*;
use crate::replica::consensus::RaftConsensus;
use crate::replica::types::{Entry, LogId, MemberId, Proposal, Types, Vote};
use ebbdb::replica::StateVersion;
use openraft::entry::RaftEntry;
use openraft::storage::{IOFlushed, RaftLogReader, RaftLogStorage, RaftStateMachine};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::vote::RaftLeaderId;
use openraft::{EntryPayload, StorageError};
use tempfile::TempDir;

fn replica_in(dir: &TempDir) -> Replica {
    let consensus = Arc::new(RaftConsensus::new(tokio::runtime::Handle::current()));
    let options = ebbdb::Options::default().durability(ebbdb::Durability::Buffered);
    Replica::open(dir.path(), options, consensus).unwrap()
}

fn open_in(dir: &TempDir) -> (RaftLog, StateMachine) {
    open(&dir.path().join("raft"), &replica_in(dir), Arc::default()).unwrap()
}

fn log_in(dir: &TempDir, replica: &Replica) -> RaftLog {
    open(dir.path(), replica, Arc::default()).unwrap().0
}

fn run(test: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_multi_thread().enable_time().build().unwrap().block_on(test);
}

fn id(index: u64) -> LogId {
    LogId::new(RaftLeaderId::new(1, MemberId(1)), index)
}

fn commit(index: u64, base: u64, effects: &[u8]) -> Entry {
    let proposal =
        Proposal::Commit { base: StateVersion(base), millis: 0, effects: effects.to_vec().into() };
    Entry { log_id: id(index), payload: EntryPayload::Normal(proposal) }
}

struct Fresh;

impl StoreBuilder<Types, RaftLog, StateMachine, TempDir> for Fresh {
    async fn build(&self) -> Result<(TempDir, RaftLog, StateMachine), StorageError<Types>> {
        let dir = TempDir::new().unwrap();
        let (log, machine) = open_in(&dir);
        Ok((dir, log, machine))
    }
}

#[test]
fn openrafts_own_suite_passes() {
    run(async { Suite::test_all(Fresh).await.unwrap() });
}

#[test]
fn the_log_reopens_as_it_was_and_erasing_removes_its_bytes() {
    run(async {
        let dir = TempDir::new().unwrap();
        let store = TempDir::new().unwrap();
        let replica = replica_in(&store);
        let holds = |marker: &[u8]| {
            let mut files = std::fs::read_dir(&dir)
                .unwrap()
                .map(|entry| std::fs::read(entry.unwrap().path()).unwrap());
            files.any(|bytes| bytes.windows(marker.len()).any(|window| window == marker))
        };
        let (mut log, vote) = (log_in(&dir, &replica), Vote::new(7, MemberId(2)));
        log.save_vote(&vote).await.unwrap();
        log.append([commit(0, 0, b"<first>"), commit(1, 0, b"<second>")], IOFlushed::noop())
            .await
            .unwrap();
        log.purge(id(0)).await.unwrap();
        log.append((2..6).map(|index| Entry::new_blank(id(index))), IOFlushed::noop())
            .await
            .unwrap();
        log.truncate_after(Some(id(3))).await.unwrap();
        assert!(holds(b"<second>"));
        log.erase_through(id(1)).unwrap();
        assert_eq!(
            log.try_get_log_entries(..).await.unwrap().len(),
            3,
            "memory keeps it for others"
        );
        assert!(!holds(b"<first>") && !holds(b"<second>"));

        let mut reopened = log_in(&dir, &replica);
        let ids: Vec<_> = reopened
            .try_get_log_entries(..)
            .await
            .unwrap()
            .iter()
            .map(|entry| entry.log_id)
            .collect();
        assert_eq!(ids, [id(2), id(3)]);
        assert_eq!(reopened.get_log_state().await.unwrap().last_purged_log_id, Some(id(1)));
        assert_eq!((reopened.id(), reopened.read_vote().await.unwrap()), (log.id(), Some(vote)));
    });
}

#[test]
fn entries_are_read_across_memory_and_the_shelf_and_no_named_file_gets_them() {
    run(async {
        let (dir, store) = (TempDir::new().unwrap(), TempDir::new().unwrap());
        let mut log = log_in(&dir, &replica_in(&store));
        let entries = (0..20).map(|index| commit(index, 0, &vec![index as u8; 1 << 20]));
        log.append(entries, IOFlushed::noop()).await.unwrap();
        log.erase_through(id(19)).unwrap();
        log.shelve(3..9).unwrap();
        log.shelve(3..15).unwrap();
        assert_eq!((log.memory_bytes() >> 20, log.last_shelved()), (8, Some(14)));
        assert_eq!(std::fs::read_dir(&dir).unwrap().count(), 1);

        let firsts = |entries: Vec<Entry>| {
            Vec::from_iter(entries.into_iter().map(|entry| match entry.payload {
                EntryPayload::Normal(Proposal::Commit { effects, .. }) => effects[0],
                _ => panic!("it is no commit"),
            }))
        };
        assert_eq!(firsts(log.try_get_log_entries(..).await.unwrap()), Vec::from_iter(0..20));
        assert_eq!(firsts(log.limited_get_log_entries(7, 20).await.unwrap()), [7, 8, 9, 10]);
        assert_eq!(firsts(log.try_get_log_entries(4..6).await.unwrap()), [4, 5]);
        assert_eq!([1, 7, 10].map(|most| log.worth_purging(most)), [1, 2, 8].map(Some));
        log.purge(id(10)).await.unwrap();
        assert_eq!(firsts(log.try_get_log_entries(..).await.unwrap()), Vec::from_iter(11..20));
        log.purge(id(14)).await.unwrap();
        assert_eq!(log.last_shelved(), None);
    });
}

#[test]
fn a_member_is_swamped_only_by_entries_that_it_can_apply() {
    run(async {
        let dir = TempDir::new().unwrap();
        let (mut log, mut machine) = open_in(&dir);
        let entries = || (0..3).map(|index| Entry::new_blank(id(index)));
        log.append(entries(), IOFlushed::noop()).await.unwrap();
        assert!(!machine.is_swamped(1));
        log.save_committed(Some(id(1))).await.unwrap();
        assert!(machine.is_swamped(1) && !machine.is_swamped(1 << 20));
        let committed = entries().take(2).map(|entry| Ok((entry, None)));
        machine.apply(futures_util::stream::iter(committed)).await.unwrap();
        assert!(!machine.is_swamped(1));
    });
}

/// The effects that make a collection with one document.
fn effects_of(collection: &str) -> Vec<u8> {
    let dir = TempDir::new().unwrap();
    let store = ebbdb::Store::open(&dir).unwrap();
    // The first number is that of a member's notes.
    store.database("app").create_collection("spare").unwrap();
    store
        .database("app")
        .collection(collection)
        .insert_one(bson::doc! {})
        .map(drop::<ebbdb::InsertOneResult>)
        .unwrap();
    store.database("app").collection::<bson::Document>("spare").drop().unwrap();
    store.close().unwrap();
    let consensus = Arc::new(RaftConsensus::new(tokio::runtime::Handle::current()));
    let (replica, mut effects) =
        (Replica::open(dir.path(), ebbdb::Options::default(), consensus).unwrap(), Vec::new());
    let collect = |piece: &[u8]| {
        effects.extend(piece);
        Ok::<_, ebbdb::Error>(())
    };
    replica.export().unwrap().stream(collect).unwrap();
    effects
}

fn collections(dir: &TempDir) -> Vec<String> {
    let store = ebbdb::Store::open_with(dir, ebbdb::Options::default().read_only(true)).unwrap();
    store.database("app").list_collection_names().unwrap()
}

#[test]
fn a_commit_from_a_stale_state_does_nothing_but_count_as_applied() {
    run(async {
        let dir = TempDir::new().unwrap();
        let entries = [
            Entry::new_blank(id(0)),
            commit(1, 0, &effects_of("first")),
            commit(2, 0, &effects_of("stale")),
        ];
        open_in(&dir)
            .1
            .apply(futures_util::stream::iter(entries.map(|entry| Ok((entry, None)))))
            .await
            .unwrap();
        assert_eq!(collections(&dir), ["first"]);
        assert_eq!(open_in(&dir).1.applied_state().await.unwrap().0, Some(id(2)));
        assert!(
            ebbdb::Store::open(&dir).unwrap_err().to_string().contains("member of a replica set")
        );
    });
}

#[cfg(unix)]
#[test]
fn a_snapshot_that_root_receives_belongs_to_the_directorys_owner() {
    use std::os::unix::fs::{MetadataExt, chown};
    let dir = TempDir::new().unwrap();
    if rustix::process::geteuid().is_root() {
        chown(&dir, Some(4242), Some(4242)).unwrap();
    }

    let disk: Arc<dyn Vfs> = Arc::new(Disk::new(dir.path()).unwrap());
    Incoming::begin(&disk, 0).unwrap().commit().unwrap();

    let owner = |name| dir.path().join(name).metadata().unwrap().uid();
    assert_eq!(owner("snapshot"), owner("."));
}

#[test]
fn an_installation_that_a_crash_cut_off_is_finished_and_a_partial_snapshot_is_removed() {
    run(async {
        let dir = TempDir::new().unwrap();
        let (raft, (_, mut machine)) = (dir.path().join("raft"), open_in(&dir));
        let entries = [Entry::new_blank(id(0)), commit(1, 0, &effects_of("old"))];
        machine
            .apply(futures_util::stream::iter(entries.map(|entry| Ok((entry, None)))))
            .await
            .unwrap();
        let (mut whole, partial) = (machine.receive().unwrap(), machine.receive().unwrap());
        whole.add(&effects_of("new")).unwrap();
        whole.commit().unwrap();
        std::mem::forget(partial);
        drop(machine);

        drop(open_in(&dir));
        assert_eq!(collections(&dir), ["new"]);
        assert_eq!(std::fs::read_dir(&raft).unwrap().count(), 1, "only the log is left");
    });
}

/// `tests/fixtures/make-member` says what it holds.
#[test]
fn a_member_that_an_earlier_build_stored_opens_whole() {
    run(async {
        let dir = TempDir::new().unwrap();
        let fixture =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/member-1/store");
        std::fs::create_dir(dir.path().join("raft")).unwrap();
        for folder in ["", "raft"] {
            let entries = std::fs::read_dir(fixture.join(folder)).unwrap().map(Result::unwrap);
            for file in entries.filter(|entry| entry.path().is_file()) {
                std::fs::copy(file.path(), dir.path().join(folder).join(file.file_name())).unwrap();
            }
        }
        let (replica, applied) = (replica_in(&dir), Arc::<Mutex<Applied>>::default());
        let (mut log, _) = open(&dir.path().join("raft"), &replica, Arc::clone(&applied)).unwrap();

        let Applied { log_id, voters, roster, .. } = applied.lock().clone();
        let roster = roster.unwrap();
        assert_eq!((&*roster.name, roster.founder), ("rs", log.id()));
        assert_eq!(voters.get_node(&log.id()), roster.hosts.first());
        assert!(log.read_vote().await.unwrap().is_some());
        let last = log.try_get_log_entries(..).await.unwrap().pop().unwrap();
        assert!(
            Some(last.log_id) == log_id
                && matches!(last.payload, EntryPayload::Normal(Proposal::Commit { .. }))
        );

        let app = replica.store().database("app");
        let listed = app.run_command(bson::doc! { "listCollections": 1 }).unwrap().to_string();
        assert!(listed.contains(r#""requireExpiry": true, "expireInto": "lapsed""#), "{listed}");
        assert!(app.collection::<bson::Document>("holds").get(1).unwrap().is_some());
    });
}
