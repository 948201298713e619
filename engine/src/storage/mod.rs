//! The storage engine. It knows documents, keys and deadlines, and nothing of query operators.
//!
//! `docs/architecture.md` follows a write, a read, an expiry and a deletion through these files. This
//! page has what all of them take for granted: the layers, the words, the locks and the invariants.
//!
//! # Layers
//!
//! A module uses only those that come after it in this table. `engine/tests/layers.rs` reads the
//! table, and fails if an import goes the other way or a module is missing from it.
//!
//! | Modules | Job |
//! | --- | --- |
//! | `workers` | the background threads |
//! | `salvage`, `backup`, `replication`, `inspect` | verifying and repairing, copying, a replica set's needs, reports |
//! | `recovery`, `engine` | opening a store; the [`Engine`], which holds the owners below |
//! | `maintenance` | one owner for each job: sweeping, flushing, compacting, building indexes |
//! | `write` | planning, logging and publishing a commit; the owner is `Committer` |
//! | `read` | snapshots, lookups and scans |
//! | `store_files`, `manifest` | the log, the reserve and the files in use; the owner is `StoreFiles` |
//! | `view` | what the store holds at one moment; the owner is `Timeline` |
//! | `witness` | a second opinion on the time, for a clock that jumps ahead |
//! | `memtable`, `segment` | the two places where documents lie |
//! | `packing` | how documents become a segment's records |
//! | `health`, `counters` | whether the store may be called, what has failed, and what has been done |
//! | `config`, `tuning`, `system_collections`, `catalog` | how the store was opened, its sizes, and collections' definitions |
//! | `valid_document`, `record`, `files` | documents and keys as storage passes them on; the directory |
//! | `bitmap`, `ids`, `time`, `boot_clock`, `signal`, `fair_lock`, `invariant` | small values and tools |
//!
//! # Glossary
//!
//! What is stored:
//!
//! - A **version** is one stored state of a document. An update adds a version, and kills the old one.
//! - A **memtable** holds a collection's newest versions in memory. Only the log has them on disk.
//! - A **segment** holds versions on disk, each as a **record**. Small segments share a file. Up to 512
//!   records form a **group**, which stores what they have in common once, as **shared values**.
//! - A segment's **tree** for an index has **entries** in the order of their keys, and no keys. An entry's
//!   **rank** is its number in that order. A TTL index also has a **date tree**.
//! - A **part** is a memtable or a segment, with what is dead and swept in it. A version's **position**
//!   is its number within its part.
//! - A **table** is one collection's definition and parts. A **view** is all the tables.
//! - A tree's **key filter** tells cheaply that a segment lacks a key, and its **locator** where the key
//!   is. A collection's **id map** is a cache that tells which segment has an `_id`, and each segment in
//!   it has a **slot**.
//! - A **snapshot** is a view with a commit number and a time to read it at.
//! - The **manifest** is the file that lists the segments, and says where the log begins.
//! - The **reserve** is a file that holds disk space, which is given up to free more on a full disk.
//!
//! How a version ends:
//!
//! - It is **dead** once it is deleted or overwritten. A segment's **dead set** has those positions.
//! - It is **due** once its deadline has passed by the clock. Reads hide it.
//! - It is **swept** once an `Expire` in the log covers it. The `Expire` leaves a **mark** on each part.
//!   `Expired::ByLog` counts only these, and `Expired::ByClock` also those that are due.
//! - It is **gone** if it is dead, due or swept, and **live** otherwise. (A *live file* is another
//!   matter: one that the store still needs.)
//! - Its expiry is **final** once no clock can bring it back: it is swept, or a commit has killed it.
//!   `write/expiry.rs` lists every way in which that happens.
//! - A dead version is **owed** if it must be erased now. One whose deadline was extended **lingers**
//!   until its own, or until a **revocation**: a delete of its document, or an earlier deadline.
//! - It is **blank** once new readers may not read its record, which may become zeros at any moment. A
//!   blank version is also dead, and stays owed until the zeros are durable.
//! - It is **erased** once no file holds its bytes.
//! - With `expireInto` it is **delivered**, or moved: deleted, and copied to another collection, in one
//!   commit. What waits for that is the collection's **backlog** of deliveries.
//!
//! Size limits:
//!
//! - A collection is **limited** if it has `maxBytes`, or the store has. To **evict** a document is to delete
//!   it for a limit's sake. Each part's **eviction queue** has its versions in the order in which they go.
//! - The **budget** shares out what the directory may take beyond the limit, among the log, the reserve and
//!   waste. The **room** is what is left of the share for waste.
//!
//! How things change:
//!
//! - An **effect** is one step of a commit: put, delete, expire, define or drop.
//! - A **batch** is a commit while it is being planned. A commit is **pending** from its reading of the
//!   clock until it is **published**, which is when readers see it. Its number is a `Seq`.
//! - A **rewrite** copies the versions that are not dead or swept, its **survivors**, into new segments.
//!   A **flush** rewrites all memtables, which are **frozen** for it. **Compaction** rewrites segments.
//! - **Blanking** turns records into zeros, and starts a new **generation** of their segment. Whoever holds
//!   an earlier one reads copies. **Wiping** turns a replaced segment in a shared file into zeros.
//! - A **sweep** commits the `Expire`s that are due. **Reclaiming** is the flushes, blanking and compaction
//!   that are due after it. The public `Store::sweep` does both.
//! - A **checkpoint** writes the manifest, and then removes the files that it no longer names.
//! - A store **halts** when it can no longer trust its files or itself. It then only reads.
//!
//! Transactions and change streams:
//!
//! - An **open transaction** runs in **steps**, each on a **private** batch whose writes go to an **overlay**.
//!   Its **read set** is checked against the **journal**, a list in memory of what others have committed since.
//! - A **watch** is the catalog's note that a collection, a database or the store is followed. Its **history** is
//!   a collection of **entries**, which hold the **events** of the commits that it covers.
//!
//! Time:
//!
//! - The **highest** time is the latest that anyone has read from the clock. Readers use it if the clock
//!   steps back.
//! - The **settled** time is the time up to which deadlines are certain, because every commit that was
//!   planned before it has been published. See `view/timeline.rs`.
//! - The **witnessed** time is the latest that the machine's boot clock agrees with. The clock is
//!   **in doubt** while it is more than a minute ahead of that. See `witness`.
//!
//! # Locks
//!
//! A thread that holds one of these may take only those further down. Each is private to its owner. The
//! `Committer` shares its two with the other files in `write`.
//!
//! | Lock | Owner | Held |
//! | --- | --- | --- |
//! | `turn` | `Turns` | throughout a write that searches without the writer lock, while such writes conflict |
//! | `planning` | `Committer` | in a replica set, from planning a commit until it is applied |
//! | `rewriting` | `Compactor` | while segments are rewritten, blanked or wiped |
//! | `flushing` | `Flusher` | throughout a flush |
//! | `mapping` | `IdMapper` | while segments are entered in an id map |
//! | `checked` | `Watchdog` | while the directory is checked |
//! | `checkpointing` | `Checkpointer` | while a manifest is written |
//! | `writer`, *the writer lock* | `Committer` | to plan and log a commit, or to replace the view |
//! | `removing` | `LiveFiles` | while files are removed |
//! | `saved` | `Witness` | while its side file is written |
//! | `state` | `Reserve` | while its file changes size |
//! | `tail`, then `progress` | `ebbdb_wal::Log` | to append, and to choose who syncs |
//! | `pending` | `Timeline` | to read the clock for a commit, and to publish |
//!
//! `planning` stands so high because *another thread* applies the commit while it is held, and applying
//! may flush or merge. So on a member, a thread must hold none of those below it when it begins a commit.
//!
//! The other locks in storage are leaves: none of those above is taken under them. They are `lists` in
//! `LiveFiles`, `lock` in `StoreFiles`, `failures` in `Health`, `reckoning` in `Witness`,
//! `undeliverable` in `Sweeper`, `streams` in `WatchKeeper`, and those inside a memtable, a dead set,
//! an `EvictionQueue`, an `Extent`, a `Spool` and its copies, an id map, the `Journal`, an `Overlay`, a `DeadlineTracker`,
//! a `Signal`, a `Bell` and the `Disk`. An open transaction's `reads` belongs to one thread at a time.
//! The locks outside storage, such as a cursor's, are taken before any of its own.
//!
//! A read never takes the writer lock. It may take `pending`, `reckoning` and the locks inside the
//! parts, and it waits for a commit only as `view/timeline.rs` describes.
//!
//! A writer calls the throttle before it takes `planning` or the writer lock. If a flush is far behind,
//! the writer may there take `flushing`, do the work itself, and give that lock up again. After its commit
//! it may sleep in the throttle, with no lock held.
//!
//! # Invariants
//!
//! Each is checked where it is made. One that breaks while the store is being changed halts it (see
//! `invariant.rs`). Those marked *costly* are checked only in debug builds and in the simulation.
//!
//! | Invariant | Checked in |
//! | --- | --- |
//! | A put kills the version that has its `_id`, so at most one is not dead (*costly*). | `BatchState::put` |
//! | A version dies once. Undoing revives only a dead one, and retracts only the newest. | `Memtable`, `DeadSet` |
//! | A table has its segments first, and then one or two memtables. | `Table::refresh` |
//! | All slots of a table are in one id map. | `IdMapView::of` |
//! | The published commit never falls, and the settled time is no later than the highest. | `Timeline` |
//! | A bitmap has room for each position that is set. | `Bitmap::set` |
//! | A segment's offsets fit into 32 bits. | `SegmentWriter::write_group` |
//! | Only the present format is written or blanked. | `Footer::encode`, `Extent::group_of` |
//! | Blanking never makes a file longer. | `Blanker::zero` |
//! | A rewrite writes each survivor once. | `RewriteJob::copy` |
//! | Each survivor has a place of its own in the outputs (*costly*). | `RewriteJob::copy` |
//! | A part is replaced by one rewrite alone. | `Copied::install` |
//! | A manifest names each number, and each byte of a file, once. | `Manifest::write` |
//! | The file of a live segment is live. | `LiveFiles::retire` |
//! | The start of the log never moves back, and no file that a manifest names is removed. | `LiveFiles` |

mod backup;
mod bitmap;
mod boot_clock;
mod catalog;
mod config;
mod counters;
mod engine;
mod fair_lock;
mod files;
mod health;
mod ids;
pub mod inspect;
mod invariant;
mod maintenance;
mod manifest;
mod memtable;
mod packing;
mod read;
mod record;
mod recovery;
pub mod replication;
mod salvage;
mod segment;
mod signal;
mod store_files;
mod system_collections;
#[cfg(test)]
mod tests;
mod time;
mod tuning;
mod valid_document;
mod view;
mod witness;
mod workers;
mod write;

pub use backup::{BackupDirectory, fill_backup};
pub use boot_clock::{BootClock, SystemBootClock};
#[cfg(feature = "simulation")]
pub use boot_clock::{BootId, Uptime};
pub use catalog::{
    CollectionDef, EXPIRE_INTO, IndexDef, MAX_BYTES, NEVER_EVICT, Namespace, PRIMARY_NAME,
    Predicate, REQUIRE_EXPIRY,
};
pub use config::{Allowance, Config, Consensus, Durability, MAX_AGREED_BYTES, StateVersion};
pub use engine::Engine;
pub use fair_lock::Patience;
pub use files::{Directory, FOLDER, SNAPSHOT};
#[cfg(feature = "simulation")]
pub use health::Work;
pub use ids::{CollectionId, IndexId, Order};
pub use inspect::{DeadVersion, Inspector, VersionInfo};
pub use maintenance::{Build, Follower};
pub use read::{Entry, Found, Horizon, Place, Reader, Resume, RunId, Scan, Snapshot, SnapshotId};
pub use recovery::OnFault;
#[cfg(feature = "simulation")]
pub use salvage::unpacked;
pub use salvage::{repair, search, verify, verify_open};
pub use system_collections::{LOCAL_DATABASE, SystemCollection};
pub use time::UnixMillis;
#[cfg(feature = "simulation")]
pub use tuning::Pause;
pub use tuning::Tuning;
pub use valid_document::{ValidDocument, id_key, id_of};
pub use view::{Timeline, Watch};
pub use witness::NOTICEABLE_SKEW;
pub use workers::Workers;
pub use write::{Batch, COMMIT_BYTES, OpenTransaction, WRAPPER_BYTES};
