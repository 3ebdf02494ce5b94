//! The numerical core of scorebin: bins that keep the most Fisher information.

pub mod analysis;
pub mod blocks;
pub mod buffer;
pub mod ceiling;
pub mod certify;
pub mod criterion;
pub mod distance;
pub mod error;
pub mod fit;
pub mod frame;
pub mod geometry;
pub mod influence;
pub mod linalg;
pub mod parallel;
pub mod problem;
pub mod rows;
pub mod rule;
pub mod scalar;
pub mod simd;
pub mod solver;
pub mod sums;
pub mod table;
pub mod tilt;

#[cfg(feature = "python")]
mod python;

pub use error::{Error, Result};
