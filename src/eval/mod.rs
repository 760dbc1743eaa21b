//! Offline tests and repairs, on the same shadows and catalogues as the live path. No tool is ever called.

pub mod baseline;
pub mod check;
pub mod confusions;
pub mod diagnosis;
pub mod examples;
pub mod fix;
pub mod junit;
pub mod markdown;
pub mod panel;
pub mod score;
pub mod skill_files;
pub mod stage;
pub mod sweep;
pub mod writing;
