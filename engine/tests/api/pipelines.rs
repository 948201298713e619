//! Pipelines that join, branch, write and spill.
