//! Support for the tests of EbbDB.
