//! What given bins keep: their sums, the criteria and the rule that labels new rows.

pub mod criterion;
pub mod distance;
pub mod influence;
pub mod nearest;
mod predict;
pub mod rule;
pub mod sums;
