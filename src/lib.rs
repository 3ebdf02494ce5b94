//! The numerical core of scorebin: bins that keep the most Fisher information.

pub mod distance;
pub mod error;
pub mod parallel;

#[cfg(feature = "python")]
mod python;

pub use error::{Error, Result};
