//! Upper bounds on the criterion over all partitions, from the scalar programme.
//!
//! In whitened coordinates the determinant is at most the product of its diagonal (Hadamard), and
//! each diagonal entry is at most the best that bins can keep of one tilted score.

use crate::Result;
use std::sync::Arc;

use crate::data::table::Table;
use crate::measure::criterion::Criterion;
use crate::scalar::Intervals;
use crate::scalar::tilt::{Probe, TiltSearch};
use crate::solver::sample::Sampler;
use crate::solver::search::stream;
use crate::support::linalg::Vector;
use crate::support::parallel::Control;

/// Above this many rows the tilt is first sought on a sample.
const COARSE_ROWS: usize = 25_000;

#[derive(Debug, Clone)]
pub struct Ceiling {
    /// No partition's criterion, relative to the unbinned one, is above this.
    pub value: f64,
    /// For each coordinate of interest, the intervals at the tilt of its least bound.
    pub tightest: Vec<Arc<Intervals>>,
    /// Of all the intervals met, those that the criterion rates highest.
    pub best: Arc<Intervals>,
}

impl Ceiling {
    /// With `search.max_probes` of one, the bound at the unbinned regression.
    pub fn new(
        table: &Table,
        criterion: &Criterion,
        n_bins: usize,
        search: TiltSearch,
        control: &Control,
    ) -> Result<Self> {
        let is_large = search.max_probes > 1
            && criterion.n_nuisance > 0
            && table.len() > 2 * COARSE_ROWS.max(50 * n_bins);
        let coarse = if is_large {
            let sample =
                Sampler::new(table, (table.len() / 8).max(COARSE_ROWS)).draw(&mut stream(0, 0));
            let search = TiltSearch {
                tolerance: 0.1 / sample.len() as f64,
                ..search
            };
            (sample.len() >= n_bins)
                .then(|| Self::new(&sample, criterion, n_bins, search, control))
                .transpose()?
        } else {
            None
        };
        let n_nuisance = criterion.n_nuisance;
        let mut best: Option<(f64, Arc<Intervals>)> = None;
        let (mut value, mut tightest) = (0.0, Vec::new());
        for axis in n_nuisance..criterion.rank() {
            let start = match &coarse {
                Some(coarse) => -coarse.tightest[axis - n_nuisance]
                    .direction
                    .rows(0, n_nuisance),
                None => Vector::zeros(n_nuisance),
            };
            let mut least: Option<(f64, Arc<Intervals>)> = None;
            let (_, bound) = search.minimise(start, |tilt| {
                let mut direction = Vector::zeros(criterion.rank());
                direction.rows_mut(0, n_nuisance).copy_from(&-tilt);
                direction[axis] = 1.0;
                let intervals = Arc::new(Intervals::new(table, direction, n_bins, control)?);
                let slope = criterion.information(&intervals.partition.sums) * &intervals.direction;
                let (bound, rating) = (
                    slope.dot(&intervals.direction),
                    criterion.value(&intervals.partition.sums),
                );
                if best.as_ref().is_none_or(|(highest, _)| rating > *highest) {
                    best = Some((rating, Arc::clone(&intervals)));
                }
                if least.as_ref().is_none_or(|(lowest, _)| bound < *lowest) {
                    least = Some((bound, intervals));
                }
                let achieved = if criterion.rank() == n_nuisance + 1 {
                    rating.exp()
                } else {
                    0.0
                };
                Ok(Probe {
                    value: bound,
                    gradient: slope.rows(0, n_nuisance) * -2.0,
                    achieved,
                })
            })?;
            value += bound.ln();
            tightest.extend(least.map(|(_, intervals)| intervals));
        }
        let (_, best) = best.expect("a problem has a coordinate of interest");
        Ok(Self {
            value,
            tightest,
            best,
        })
    }
}
