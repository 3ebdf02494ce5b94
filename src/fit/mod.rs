//! Fitting rules that can label new rows.

mod balance;
pub mod kmeans;
pub mod path;
mod saddle;
pub mod soft;
