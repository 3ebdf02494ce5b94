//! The soft Voronoi fit: seed the centres, then anneal them while the bins' edges sharpen.

mod annealing;
mod bins;

use self::annealing::Judge;
pub use self::annealing::{Annealing, Snapshot};
pub use self::bins::SoftBins;
use super::kmeans::KMeans;
use super::path::BlendPath;
use crate::Result;
use crate::data::table::Table;
use crate::measure::sums::Sums;
use crate::solver::Partition;
use crate::solver::problem::Problem;
use crate::solver::sample::Sampler;
use crate::solver::search::{Search, stream};
use crate::solver::starts::k_means_in_blend;
use crate::support::linalg::{Matrix, Vector};
use crate::support::parallel::{self, Control};

const SEED_BLENDS: [f64; 3] = [0.3, 0.1, 0.03];
const TRIAL_STEPS: usize = 80;
const TRIAL_ROWS_PER_BIN: usize = 200;
/// Only bins that keep less of a nuisance than this are ever set aside as fragile.
const HIGHEST_FLOOR: f64 = 0.02;

pub struct SoftFit<'a> {
    /// Distances, and the fitted centres, are in the coordinates `z * view`.
    pub view: Option<&'a Matrix>,
    pub seeding: KMeans,
    pub annealing: Annealing,
}

impl SoftFit<'_> {
    /// Snapshots with the sums of their hard bins. The last holds the fitted centres.
    pub fn run(&self, problem: &Problem, control: &Control) -> Result<Vec<(Snapshot, Sums)>> {
        problem.require_enough_bins()?;
        let (table, criterion) = (&problem.table, &problem.criterion);
        let bins = SoftBins {
            table,
            view: &table.viewed(self.view),
            criterion,
        };
        let plain = self.seeding.partition(bins.view, problem.n_bins, control)?;
        let known = Sums::of(table, &plain.labels, problem.n_bins);
        let judge = &Judge {
            criterion,
            floored: BlendPath::new(problem, control).floored(criterion, &known, HIGHEST_FLOOR),
        };
        let mut seeds = vec![plain.sums.means()];
        let mut chosen = 0;
        if !criterion.is_plain() {
            seeds.extend(self.profiled_seeds(problem, bins.view, control)?);
            chosen = self.best_seed(bins, &seeds, judge, control)?;
        }
        let snapshots = self
            .annealing
            .fit(bins, seeds.swap_remove(chosen), judge, control)?;
        parallel::try_map(snapshots, |snapshot| {
            control.check()?;
            let sums = bins.hardened(&snapshot.centres);
            Ok((snapshot, sums))
        })
    }

    /// Adam cannot carry a centre across the table, so these seeds have the nuisances played down.
    fn profiled_seeds(
        &self,
        problem: &Problem,
        viewed: &Table,
        control: &Control,
    ) -> Result<Vec<Matrix>> {
        let search = Search {
            n_starts: 2,
            ..self.seeding.search
        };
        let fields = parallel::try_map(SEED_BLENDS, |blend| {
            k_means_in_blend(problem, blend, search, control)
        })?;
        let means_of =
            |partition: &Partition| Sums::of(viewed, &partition.labels, problem.n_bins).means();
        let mut seeds = Vec::new();
        for (blend, field) in SEED_BLENDS.into_iter().zip(fields) {
            let mut centres = means_of(&field[0]);
            seeds.push(centres.clone());
            if self.view.is_none() {
                // Centres drawn together along the nuisances turn their boundaries as the blend does.
                let size = problem.criterion.n_nuisance;
                let middle = centres.rows(0, size).column_mean();
                for mut centre in centres.column_iter_mut() {
                    centre.rows_mut(0, size).axpy(1.0 - blend, &middle, blend);
                }
                seeds.push(centres);
            }
        }
        Ok(seeds)
    }

    /// Which seed does best after a short run on a sample.
    fn best_seed(
        &self,
        bins: SoftBins,
        seeds: &[Matrix],
        judge: &Judge,
        control: &Control,
    ) -> Result<usize> {
        let size = TRIAL_ROWS_PER_BIN * seeds[0].ncols();
        let sample = Sampler::new(bins.table, size).draw(&mut stream(self.seeding.search.seed, 0));
        let small = SoftBins {
            table: &sample,
            view: &sample.viewed(self.view),
            ..bins
        };
        let n_steps = self.annealing.n_steps.min(TRIAL_STEPS);
        let haste = (self.annealing.n_steps as f64 / n_steps as f64).min(2.0);
        let short_run = Annealing {
            n_steps,
            learning_rate: self.annealing.learning_rate * haste,
            record_every: n_steps,
            ..self.annealing
        };
        let values = parallel::try_map(seeds, |seed| {
            let last = short_run
                .fit(small, seed.clone(), judge, control)?
                .swap_remove(1);
            Ok(judge.rate(&bins.hardened(&last.centres)))
        })?;
        Ok(Vector::from_vec(values).argmax().0)
    }
}
