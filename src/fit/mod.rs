//! Fitting rules that can label new rows.

pub mod kmeans;
pub mod path;
pub mod soft;
