//! Hosts' own programs as language models.
