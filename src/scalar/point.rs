//! What the programme bins: single values, or buckets of them.

use bytemuck::{Pod, Zeroable};

pub trait Point: Sync {
    /// The mean.
    fn value(&self) -> f64;
    /// Positive.
    fn weight(&self) -> f64;

    /// The least and the greatest of the values that the point stands for.
    fn ends(&self) -> (f64, f64) {
        (self.value(), self.value())
    }
}

#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Weighted {
    pub value: f64,
    pub weight: f64,
}

impl Point for Weighted {
    fn value(&self) -> f64 {
        self.value
    }

    fn weight(&self) -> f64 {
        self.weight
    }
}
