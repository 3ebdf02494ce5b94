//! Searching for the best partition of a [`Problem`](crate::solver::problem::Problem).

mod band;
pub mod exchange;
pub mod lloyd;
mod partition;
pub mod problem;
pub mod sample;
pub mod search;
mod shake;
pub mod starts;
pub mod strategy;
pub mod tuning;

pub use self::partition::Partition;
