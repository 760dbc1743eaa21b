//! Several turns in one request to a language model.
