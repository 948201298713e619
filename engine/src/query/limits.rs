//! The bounds on what one query, update or pipeline may ask for.

/// The most parts in a dotted path. No stored document nests deeper.
pub(crate) const MAX_PATH_PARTS: usize = ebbdb_index::MAX_DEPTH;

/// The total length of the names in a path.
pub(crate) const MAX_PATH_BYTES: usize = 4 << 10;

/// The most nulls that an update may add to reach a position past the end of an array.
pub(crate) const MAX_ARRAY_PADDING: usize = 1_500_000;

/// The size of a value that is being computed. It exceeds the size of a document, so that a later
/// stage can cut a large group down.
pub(crate) const MAX_VALUE_BYTES: usize = 64 << 20;

/// The nesting of a value that is being computed, with room to wrap the deepest stored document.
pub(crate) const MAX_VALUE_DEPTH: usize = ebbdb_index::MAX_DEPTH + 28;

/// The steps of expressions for one document, as `work.rs` counts them. That is about 20 for each
/// element of the longest array of numbers, or 64 passes over the largest document.
pub(crate) const MAX_EXPRESSION_STEPS: u64 = 1 << 25;

/// The memory of one sort that no index serves.
pub(crate) const MAX_SORT_BYTES: usize = 100 << 20;

/// The most fields in a sort order.
pub(crate) const MAX_SORT_FIELDS: usize = 32;

/// The memory of one `$group` stage.
pub(crate) const MAX_GROUP_BYTES: usize = 100 << 20;

/// How much of a list of rows stays in memory, if the rest can go to disk.
pub(crate) const SHELF_MEMORY_BYTES: usize = 32 << 20;

/// The same, if it cannot.
pub(crate) const MAX_SHELF_BYTES: usize = 100 << 20;

/// How deep `$lookup` and `$unionWith` may nest.
pub(crate) const MAX_PIPELINE_DEPTH: usize = 20;

/// The most stages in a pipeline.
pub(crate) const MAX_STAGES: usize = 200;

/// The length of a regular expression.
pub(crate) const MAX_PATTERN_BYTES: usize = 16 << 10;

/// The most regular expressions in one filter.
pub(crate) const MAX_PATTERNS: usize = 1_000;
