//! The binned likelihood of HistFactory, of Combine and of linear templates, and its maximum.
//!
//! A sample's yield is a product of factors times a sum of shifts. The conventions differ only in
//! data: how an effect is interpolated, and how a bin carries the simulation's error.

mod bin;
mod derivatives;
mod interpolation;
mod linear;
mod minimise;
mod model;
mod step;
mod yields;

pub use self::bin::Constraint;
pub use self::interpolation::Norm;
pub use self::minimise::Minimum;
pub use self::model::{Contents, Data, Likelihood, Morphing, Sample, Shape, Structure};
