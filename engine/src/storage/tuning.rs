//! The sizes that maintenance works with, and the points at which a test can interrupt it.

use std::sync::Arc;
use std::time::Duration;

/// Sizes that trade memory, disk and speed. Only `history_bytes` and `limit_allowance_bytes` affect what a
/// store shows.
#[derive(Clone)]
pub struct Tuning {
    /// The memtables are flushed when together they take about this much memory.
    pub memtable_bytes: u64,
    /// Segments below this size are not worth a file each.
    pub small_segment_bytes: u64,
    /// No segment grows much beyond this size, and no rewrite reads much more.
    pub max_segment_bytes: u64,
    /// The disk writes whole blocks of this size, and holes are made of them.
    pub block_bytes: usize,
    /// How many segments a large collection keeps before they are merged.
    pub segments_per_collection: usize,
    /// A collection gets an id map from this many documents on, in this many overlapping segments.
    pub id_map_from_keys: u64,
    /// See `id_map_from_keys`. With 0, the segments need not overlap or have been searched.
    pub id_map_from_segments: usize,
    /// The memory of all id maps together.
    pub id_map_bytes: u64,
    /// The reserve of an empty store.
    pub reserve_bytes: u64,
    /// The size of one watch's history.
    pub history_bytes: u64,
    /// What the directory may take beyond 1.25 times a size limit, less the reserve of an empty store.
    pub limit_allowance_bytes: u64,
    /// How long one process waits for another that shows no sign of life, or holds its writer lock.
    pub patience: Duration,
    /// How many connections the store's socket takes. Each has a thread.
    pub connections: usize,
    /// Makes the `_id`s of delivered documents the same in each run.
    pub delivery_id_seed: Option<u64>,
    /// Called at each [`Pause`], on the thread that does the work.
    pub pause: Option<Arc<dyn Fn(Pause) + Send + Sync>>,
}

/// The sizes of a real store.
impl Default for Tuning {
    fn default() -> Self {
        Self {
            memtable_bytes: 40 << 20,
            small_segment_bytes: 256 << 10,
            max_segment_bytes: 128 << 20,
            block_bytes: 4096,
            segments_per_collection: 64,
            id_map_from_keys: 200_000,
            id_map_from_segments: 8,
            id_map_bytes: 48 << 20,
            reserve_bytes: 256 << 10,
            history_bytes: 256 << 20,
            limit_allowance_bytes: 6 << 20,
            patience: Duration::from_secs(10),
            connections: 1000,
            delivery_id_seed: None,
            pause: None,
        }
    }
}

impl Tuning {
    /// Sizes so small that a few dozen documents meet every kind of maintenance.
    #[cfg(any(test, feature = "simulation"))]
    pub const TINY: Self = Self {
        memtable_bytes: 16 << 10,
        small_segment_bytes: 512,
        max_segment_bytes: 64 << 10,
        block_bytes: 64,
        segments_per_collection: 8,
        id_map_from_keys: 4,
        id_map_from_segments: 0,
        id_map_bytes: 192,
        reserve_bytes: 4 << 10,
        history_bytes: 256 << 10,
        limit_allowance_bytes: 256 << 10,
        patience: Duration::from_secs(10),
        connections: 1000,
        delivery_id_seed: None,
        pause: None,
    };

    /// Lets a test act at `point`. In a real store it does nothing.
    pub(super) fn pause_at(&self, point: Pause) {
        if let Some(pause) = &self.pause {
            pause(point);
        }
    }
}

/// A point in the middle of a step. Except at the first three the writer lock is free, so a test may
/// read, write and expire there. It may also flush, unless a flush is what it interrupts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// A commit has read the clock and is about to be logged. The writer lock is held.
    Planned,
    /// The same, of a commit that only moves expired documents.
    Moved,
    /// The clock has stepped back, but deliveries are waiting, so the commit that is about to be
    /// planned does not start time again.
    TimeHeld,
    /// A flush has set the memtables aside and begun a new log file.
    Frozen,
    /// A flush or rewrite has written its segments, and nobody uses them yet.
    Written,
    /// Readers use the new segments, and the manifest does not name them yet.
    Published,
    /// The new manifest is durable, and the files that it replaced are still there.
    Checkpointed,
    /// The eraser has chosen what to blank, and no reader knows yet.
    Prepared,
    /// A durable manifest has some records as blank, and the zeros of one file are about to be written.
    Blanking,
    /// Some segments have been entered in an id map, and no reader knows their slots yet.
    Mapped,
    /// An index build is about to give one more segment its tree.
    Building,
    /// An index build is about to look for duplicates.
    Validating,
    /// A change stream has been asked for, and is about to wait for its commit.
    StreamAsked,
}
