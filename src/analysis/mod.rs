//! Kernels of the template analysis: histograms, edges on a grid, and the score model.

pub mod edges;
pub mod histogram;
pub mod score_model;
pub mod segments;
