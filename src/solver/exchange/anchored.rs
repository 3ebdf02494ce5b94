//! Easing a partition into the profiled criterion.
//!
//! Bins that are nearly blind to a nuisance lose a great deal to a small imbalance in it, and the
//! exchange then mends that with whichever rows it meets first. A prior that anchors the tilt,
//! and is weakened step by step, makes it spend the cheapest rows first.

use rand::RngExt;

use super::engine::{Engine, Wanted};
use super::sweeps::sweep_until_settled;
use crate::Result;
use crate::data::table::Table;
use crate::measure::criterion::Criterion;
use crate::solver::band::Band;
use crate::solver::partition::Partition;
use crate::solver::search::stream;
use crate::support::buffer::Buffer;
use crate::support::linalg::Matrix;
use crate::support::parallel::{self, Control};

/// The share of the rows that may move.
const BAND_SHARE: f64 = 0.02;
/// The anchor's strength, as a share of the unbinned nuisance information.
const STRONGEST: f64 = 0.3;
const WEAKEST: f64 = 1e-5;
/// Attempts that run side by side.
const BATCH: usize = 4;

pub struct Anchored<'a> {
    pub criterion: &'a Criterion,
    /// A column for each coordinate of interest.
    pub tilt: Matrix,
    /// Attempts go on, up to `n_batches` times a few, while the value is below this.
    pub goal: f64,
    pub n_batches: usize,
}

impl Anchored<'_> {
    /// Returns `start` unless an attempt improves on it.
    pub fn ease(
        &self,
        table: &Table,
        mut start: Partition,
        control: &Control,
    ) -> Result<Partition> {
        let mut value = self.criterion.value(&start.sums);
        let firm = Engine::new(&self.criterion.anchored(&self.tilt, 1.0), &start.sums, 0.0);
        let Some(firm) = firm.filter(|_| value < self.goal) else {
            return Ok(start);
        };
        let mut gaps = Buffer::zeros(table.len());
        firm.scan(table, &start, Wanted::Best, &mut gaps, control)?;
        let mut band = Band::new(table, &start, &gaps, BAND_SHARE);
        for batch in 0..self.n_batches {
            // The first attempts keep close to the anchor; later ones shake it by what is missing.
            let shake = if batch == 0 {
                0.0
            } else {
                (self.goal - value).min(1e-3).sqrt()
            };
            let attempts = parallel::try_map(0..BATCH, |attempt| {
                self.attempt(&band, shake, batch * BATCH + attempt, control)
            })?;
            for attempt in attempts {
                let reached = self.criterion.value(&attempt.sums);
                if reached > value {
                    (value, band.partition) = (reached, attempt);
                }
            }
            if value >= self.goal {
                break;
            }
        }
        band.write_back(&mut start);
        Ok(start)
    }

    fn attempt(
        &self,
        band: &Band,
        shake: f64,
        index: usize,
        control: &Control,
    ) -> Result<Partition> {
        let mut random = stream(0, index);
        let tilt = self
            .tilt
            .map(|value| value + shake * random.random_range(-1.0..1.0));
        let mut partition = band.partition.clone();
        let mut strength = STRONGEST * random.random_range(0.1..1.0_f64).powi(2);
        while strength > WEAKEST {
            sweep_until_settled(
                &band.table,
                &self.criterion.anchored(&tilt, strength),
                &mut partition,
                0.0,
                4,
                control,
            )?;
            strength /= 3.0;
        }
        sweep_until_settled(&band.table, self.criterion, &mut partition, 0.0, 8, control)?;
        Ok(partition)
    }
}
