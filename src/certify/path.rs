//! The rows in the order of the search, and the bins along one path of its tree.

use crate::data::table::Table;
use crate::measure::sums::Sums;
use crate::support::linalg::{Matrix, add_scaled, column, dot};

/// A step that leaves less than this share of the determinant makes the information singular.
const LOST: f64 = 1e-15;

pub struct Points {
    /// A column for each row of the table.
    coordinates: Matrix,
    weights: Vec<f64>,
}

/// What pooling two weights adds to the scatter, for each unit of squared distance.
#[inline(always)]
fn pooled(a: f64, b: f64) -> f64 {
    a * (b / (a + b))
}

struct Waiting {
    row: usize,
    /// The row's share of the scatter about the table's mean.
    spread: f64,
    /// The least scatter that pooling it with an earlier row adds; at most the rank.
    nearest: f64,
}

impl Waiting {
    fn priority(&self) -> f64 {
        self.spread * self.nearest
    }
}

impl Points {
    /// Puts next a row that is dear to pool both with any earlier one and with the whole table, so
    /// that bad branches fail near the root. Also returns the table's row at each place.
    pub fn farthest_first(table: &Table) -> (Self, Vec<usize>) {
        let points: Vec<_> = (0..table.len()).map(|row| table.point(row)).collect();
        let mean = Sums::of(table, &vec![0; table.len()], 1).means();
        let spread = |row: usize| table.weight(row) * (&points[row] - &mean).norm_squared();
        let mut waiting: Vec<_> = (0..table.len())
            .map(|row| Waiting {
                row,
                spread: spread(row),
                nearest: table.rank() as f64,
            })
            .collect();
        let mut order = Vec::with_capacity(table.len());
        while let Some(at) = (0..waiting.len())
            .max_by(|&a, &b| waiting[a].priority().total_cmp(&waiting[b].priority()))
        {
            let next = waiting.swap_remove(at).row;
            for Waiting { row, nearest, .. } in &mut waiting {
                let distance = points[*row].metric_distance(&points[next]);
                *nearest = nearest
                    .min(pooled(table.weight(*row), table.weight(next)) * distance * distance);
            }
            order.push(next);
        }
        let mut coordinates = Matrix::from_fn(table.rank(), table.len(), |axis, at| {
            points[order[at]][axis]
        });
        if table.rank() > table.len() {
            // A prior can make the rank this large; only the span of the rows matters.
            coordinates = coordinates.qr().r();
        }
        let weights = order.iter().map(|&row| table.weight(row)).collect();
        (
            Self {
                coordinates,
                weights,
            },
            order,
        )
    }

    pub fn len(&self) -> usize {
        self.weights.len()
    }

    pub fn rank(&self) -> usize {
        self.coordinates.nrows()
    }
}

/// The bins and the inverse information after each row placed so far; later rows lose nothing.
///
/// A `RANK` other than zero unrolls the loops for that number of coordinates.
pub struct Path<'a> {
    points: &'a Points,
    /// For each bin, its mean and then its weight.
    bins: Vec<f64>,
    /// For each row, its bin as it was before the row joined.
    replaced: Vec<f64>,
    /// For each row, the inverse information before it is placed.
    inverses: Vec<f64>,
    offset: Vec<f64>,
    pull: Vec<f64>,
}

impl<'a> Path<'a> {
    pub fn new(points: &'a Points, n_bins: usize) -> Self {
        let rank = points.rank();
        Self {
            points,
            bins: vec![0.0; n_bins * (rank + 1)],
            replaced: vec![0.0; points.len() * (rank + 1)],
            inverses: vec![0.0; (points.len() + 1) * rank * rank],
            offset: vec![0.0; rank],
            pull: vec![0.0; rank],
        }
    }

    #[inline(always)]
    fn rank<const RANK: usize>(&self) -> usize {
        if RANK == 0 { self.points.rank() } else { RANK }
    }

    /// Empties the bins, with `row` as the first to be placed.
    pub fn restart(&mut self, row: usize) {
        let rank = self.points.rank();
        self.bins.fill(0.0);
        let inverse = &mut self.inverses[row * rank * rank..][..rank * rank];
        inverse.fill(0.0);
        inverse
            .iter_mut()
            .step_by(rank + 1)
            .for_each(|diagonal| *diagonal = 1.0);
    }

    /// Makes `to` the next row to be placed, in place of `from`.
    pub fn carry_inverse(&mut self, from: usize, to: usize) {
        let size = self.points.rank().pow(2);
        self.inverses
            .copy_within(from * size..(from + 1) * size, to * size);
    }

    /// Sets `offset` to run from the mean of `bin` to `row`, and returns their pooled weight.
    #[inline(always)]
    fn aim<const RANK: usize>(&mut self, row: usize, bin: usize) -> f64 {
        let rank = self.rank::<RANK>();
        let (offset, bin) = (
            &mut self.offset[..rank],
            &self.bins[bin * (rank + 1)..][..=rank],
        );
        offset.copy_from_slice(&column(&self.points.coordinates, row)[..rank]);
        add_scaled(offset, -1.0, &bin[..rank]);
        pooled(self.points.weights[row], bin[rank])
    }

    /// The squared length of `offset` in the inverse information before `row`. Sets `pull`.
    #[inline(always)]
    fn leverage<const RANK: usize>(&mut self, row: usize) -> f64 {
        let rank = self.rank::<RANK>();
        let (offset, pull) = (&self.offset[..rank], &mut self.pull[..rank]);
        let inverse = &self.inverses[row * rank * rank..][..rank * rank];
        for (pull, line) in pull.iter_mut().zip(inverse.chunks_exact(rank)) {
            *pull = dot(line, offset);
        }
        dot(offset, pull)
    }

    /// The change of the objective if `row` joins `bin`. A fall of more than `slack` may be given
    /// as infinite.
    #[inline(always)]
    pub fn change<const RANK: usize>(&mut self, row: usize, bin: usize, slack: f64) -> f64 {
        let weight = self.aim::<RANK>(row, bin);
        let offset = &self.offset[..self.rank::<RANK>()];
        // The inverse is at least the identity, and `-ln(1 - x) >= x`, so the plain distance rules
        // most bins out.
        if weight * dot(offset, offset) > slack {
            return f64::NEG_INFINITY;
        }
        let kept = 1.0 - weight * self.leverage::<RANK>(row);
        if kept > LOST {
            kept.ln()
        } else {
            f64::NEG_INFINITY
        }
    }

    /// Puts `row` into `bin`. The change must be finite.
    #[inline(always)]
    pub fn place<const RANK: usize>(&mut self, row: usize, bin: usize) {
        let rank = self.rank::<RANK>();
        let pooled = self.aim::<RANK>(row, bin);
        let loss = pooled * self.leverage::<RANK>(row);
        let (before, after) =
            self.inverses[row * rank * rank..][..2 * rank * rank].split_at_mut(rank * rank);
        after.copy_from_slice(before);
        let (pull, scale) = (&self.pull[..rank], pooled / (1.0 - loss));
        for (line, factor) in after.chunks_exact_mut(rank).zip(pull) {
            add_scaled(line, scale * factor, pull);
        }

        let bin = &mut self.bins[bin * (rank + 1)..][..=rank];
        self.replaced[row * (rank + 1)..][..=rank].copy_from_slice(bin);
        let (old, added) = (bin[rank], self.points.weights[row]);
        let scale = (old + added).recip();
        for (mean, coordinate) in bin[..rank]
            .iter_mut()
            .zip(column(&self.points.coordinates, row))
        {
            *mean = (old * *mean + added * coordinate) * scale;
        }
        bin[rank] = old + added;
    }

    /// Takes `row`, the last one placed, out of `bin` again.
    #[inline(always)]
    pub fn remove<const RANK: usize>(&mut self, row: usize, bin: usize) {
        let width = self.rank::<RANK>() + 1;
        self.bins[bin * width..][..width].copy_from_slice(&self.replaced[row * width..][..width]);
    }
}
