//! Errors, parallel loops, vector kernels, small factorisations and large allocations.

pub mod buffer;
pub mod error;
pub mod linalg;
pub mod memory;
pub mod parallel;
pub mod precision;
pub mod simd;
pub mod width;
