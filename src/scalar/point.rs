//! The values that the programme bins, with or without weights.

use bytemuck::{Pod, Zeroable};

pub trait Point: Pod + Send + Sync {
    /// A plain `f64` ignores `weight`: it stands for a table whose weights are all equal.
    fn new(value: f64, weight: f64) -> Self;
    fn value(&self) -> f64;
    /// Positive.
    fn weight(&self) -> f64;
}

#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Weighted {
    pub value: f64,
    pub weight: f64,
}

impl Point for Weighted {
    fn new(value: f64, weight: f64) -> Self {
        Self { value, weight }
    }

    fn value(&self) -> f64 {
        self.value
    }

    fn weight(&self) -> f64 {
        self.weight
    }
}

impl Point for f64 {
    fn new(value: f64, _: f64) -> Self {
        value
    }

    fn value(&self) -> f64 {
        *self
    }

    fn weight(&self) -> f64 {
        1.0
    }
}
