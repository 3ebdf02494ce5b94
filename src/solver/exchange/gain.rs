//! The exact gain of moving one row, and the rank-one updates that follow a move.
//!
//! A move from bin `a` to bin `b` changes the information by `alpha u u' - beta v v'`, with
//! `u = z - m_a`, `v = z - m_b`, `alpha = w W_a / (W_a - w)` and `beta = w W_b / (W_b + w)`.

use crate::measure::criterion::Criterion;
use crate::support::linalg::{Cholesky, Matrix, add_scaled, columns, dot, outer_square};

/// Gains below this share of the terms that cancel in them are rounding.
const ROUNDING: f64 = 1e-11;
/// A move that shrinks a determinant to this share of itself makes the bins singular.
const COLLAPSE: f64 = 1e-9;

/// The term `factor * d d'` that a row takes from or brings to a bin.
#[derive(Debug, Clone)]
pub struct Term {
    pub factor: f64,
    pub direction: Vec<f64>,
    /// For each block, its inverse times the direction.
    solved: [Vec<f64>; 2],
}

impl Term {
    pub fn zeros(inverses: &Inverses) -> Self {
        let solved = inverses
            .blocks
            .each_ref()
            .map(|block| vec![0.0; block.nrows()]);
        Self {
            factor: 0.0,
            direction: solved[0].clone(),
            solved,
        }
    }

    /// `factor * d' inverse d` for a block.
    fn leverage(&self, block: usize) -> f64 {
        self.factor * dot(&self.solved[block], &self.direction)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Gain {
    pub value: f64,
    /// The size of its rounding error, generously.
    pub noise: f64,
}

/// The inverses of the information and of its nuisance block, which plain D leaves empty.
#[derive(Debug, Clone)]
pub struct Inverses {
    blocks: [Matrix; 2],
    nuisance_share: f64,
}

impl Inverses {
    pub fn new(criterion: &Criterion, factor: &Cholesky) -> Self {
        let whitening = factor.whitening();
        let size = if criterion.is_plain() {
            0
        } else {
            criterion.n_nuisance
        };
        let nuisance = whitening.view((0, 0), (size, size)).into_owned();
        Self {
            blocks: [outer_square(&whitening), outer_square(&nuisance)],
            nuisance_share: 1.0 - criterion.blend,
        }
    }

    /// Completes a term whose direction is set.
    #[inline(always)]
    pub fn solve(&self, term: &mut Term) {
        for (inverse, solved) in self.blocks.iter().zip(&mut term.solved) {
            solved.fill(0.0);
            for (column, &value) in columns(inverse).zip(&term.direction) {
                add_scaled(solved, value, column);
            }
        }
    }

    #[inline(always)]
    pub fn gain(&self, leaving: &Term, joining: &Term) -> Gain {
        let mut gain = Gain {
            value: 0.0,
            noise: 0.0,
        };
        for (block, share) in [1.0, -self.nuisance_share].into_iter().enumerate() {
            if share == 0.0 {
                break;
            }
            let (released, absorbed) = (leaving.leverage(block), joining.leverage(block));
            let cross = dot(&leaving.solved[block], &joining.direction);
            let coupling =
                released * absorbed - (leaving.factor * cross) * (joining.factor * cross);
            // The ratio of the determinants, less one, so that tiny gains survive.
            let change = released - absorbed - coupling;
            if change.is_nan() || change < COLLAPSE - 1.0 {
                return Gain {
                    value: f64::NEG_INFINITY,
                    noise: 0.0,
                };
            }
            gain.value += share * change.ln_1p();
            gain.noise += ROUNDING * (released.abs() + absorbed.abs());
        }
        gain
    }

    /// Two Sherman-Morrison updates of each block. Spoils `joining`.
    #[inline(always)]
    pub fn apply(&mut self, leaving: &Term, joining: &mut Term) {
        for (block, inverse) in self.blocks.iter_mut().enumerate() {
            let first = -leaving.factor / (1.0 + leaving.leverage(block));
            let cross = dot(&leaving.solved[block], &joining.direction);
            add_scaled(
                &mut joining.solved[block],
                first * cross,
                &leaving.solved[block],
            );
            let second = joining.factor / (1.0 - joining.leverage(block));
            let (u, v) = (&leaving.solved[block], &joining.solved[block]);
            for (j, column) in inverse
                .as_mut_slice()
                .chunks_exact_mut(u.len().max(1))
                .enumerate()
            {
                add_scaled(column, first * u[j], u);
                add_scaled(column, second * v[j], v);
            }
        }
    }
}
