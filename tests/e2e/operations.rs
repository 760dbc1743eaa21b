//! Operations and dispatchers, from each source.
