//! The numerical core of scorebin: bins that keep the most Fisher information.

pub mod analysis;
pub mod certify;
pub mod data;
pub mod fit;
pub mod likelihood;
pub mod measure;
pub mod scalar;
pub mod solver;
pub mod support;

#[cfg(feature = "python")]
mod python;

pub use support::error::{Error, Result};
