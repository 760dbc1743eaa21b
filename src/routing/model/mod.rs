//! The things that routing is about: events, catalogues, turns and calls, and the records in which they are stored.

pub mod catalog;
pub mod event;
pub mod examples;
pub mod gist;
pub mod hiding;
pub mod hook;
pub mod lists;
pub mod local;
pub mod operation;
pub mod overlay;
pub mod question;
pub mod records;
pub mod restless;
pub mod searches;
pub mod skills;
pub mod source;
pub mod span;
pub mod steady;
pub mod text;
pub mod turn;
pub mod twins;
