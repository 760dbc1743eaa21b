//! Operations in harvests and in offline tests.
