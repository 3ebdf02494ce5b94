//! Summaries of runs of sorted values that merge without cancellation.

use super::point::Point;

use crate::support::memory;
/// The weight, mean and squared error of a run. The mean is `anchor + offset`, the anchor being
/// one of the values, so that a large common offset costs no digits.
#[derive(Debug, Clone, Copy, Default)]
pub struct Stretch {
    pub weight: f64,
    pub anchor: f64,
    pub offset: f64,
    pub error: f64,
}

impl Stretch {
    pub fn of(points: &[impl Point]) -> Self {
        let anchor = points[0].value();
        let weight = sum(points, Point::weight);
        let offset = sum(points, |point| point.weight() * (point.value() - anchor)) / weight;
        let error = sum(points, |point| {
            point.weight() * (point.value() - anchor - offset).powi(2)
        });
        Self {
            weight,
            anchor,
            offset,
            error,
        }
    }

    pub fn mean(&self) -> f64 {
        self.anchor + self.offset
    }

    /// Chan's update. `self` may be empty only if it already has its anchor.
    #[inline(always)]
    pub fn absorb(&mut self, other: &Self) {
        let weight = self.weight + other.weight;
        let share = other.weight / weight;
        let distance = (other.anchor - self.anchor + other.offset) - self.offset;
        self.error += other.error + self.weight * share * distance * distance;
        self.offset += share * distance;
        self.weight = weight;
    }

    pub fn empty_at(anchor: f64) -> Self {
        Self {
            anchor,
            ..Self::default()
        }
    }
}

/// Four running sums, so that the additions overlap.
#[inline(always)]
pub fn sum<P>(points: &[P], term: impl Fn(&P) -> f64) -> f64 {
    let (groups, rest) = points.as_chunks::<4>();
    let mut totals = [0.0; 4];
    for group in groups {
        for (total, point) in totals.iter_mut().zip(group) {
            *total += term(point);
        }
    }
    totals.iter().sum::<f64>() + rest.iter().map(term).sum::<f64>()
}

/// A segment tree over consecutive stretches.
pub struct Stretches {
    nodes: Vec<Stretch>,
}

impl Stretches {
    pub fn new(leaves: impl ExactSizeIterator<Item = Stretch>) -> Self {
        let len = leaves.len();
        let mut nodes = memory::with_capacity(2 * len);
        nodes.resize(len, Stretch::default());
        nodes.extend(leaves);
        for node in (1..len).rev() {
            let mut merged = nodes[2 * node];
            merged.absorb(&nodes[2 * node + 1]);
            nodes[node] = merged;
        }
        Self { nodes }
    }

    pub fn leaves(&self) -> &[Stretch] {
        &self.nodes[self.nodes.len() / 2..]
    }

    /// The leaves `start..end` as one stretch, anchored at the last of them.
    #[inline]
    pub fn merged(&self, start: usize, end: usize) -> Stretch {
        let len = self.nodes.len() / 2;
        let mut total = Stretch::empty_at(self.leaves()[end.saturating_sub(1)].anchor);
        let (mut low, mut high) = (start + len, end + len);
        while low < high {
            if high % 2 == 1 {
                total.absorb(&self.nodes[high - 1]);
            }
            if low % 2 == 1 {
                total.absorb(&self.nodes[low]);
            }
            (low, high) = (low.div_ceil(2), high / 2);
        }
        total
    }
}
