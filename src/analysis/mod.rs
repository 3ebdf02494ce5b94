//! Kernels of the template analysis: histograms, edges on a grid, the score model and the fit.

pub mod edges;
pub mod histogram;
pub mod score_model;
pub mod segments;
pub mod smoothing;
mod splits;
