//! A small model of the score as a function of observables.
//!
//! Observables give features. A multinomial logistic model of the features gives each process's
//! share of the events. A form is the mean, over those shares, of a linear function of the
//! features for each process.
//!
//! Rows are worked on a tile at a time. Sums run from left to right with no fused multiply-add,
//! so a saved rule gives the same bins whichever instructions the processor has.

mod entropy;
mod features;
mod forms;
mod lanes;
pub mod network;

pub use entropy::cross_entropy;
pub use features::{Axis, Basis};
pub use forms::Forms;

const ROWS_PER_TASK: usize = 4096;
