//! The global search: many starts on a small sample, and fewer on each larger one.

mod seeding;
mod shortlist;
mod stage;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use self::shortlist::ProbeRows;
pub use self::stage::Candidate;
use self::stage::Stage;
use super::sample::Sampler;
use super::tuning::SearchTuning;
use crate::Result;
use crate::data::table::Table;
use crate::measure::criterion::Objective;
use crate::support::parallel::{self, Control};

#[derive(Debug, Clone, Copy)]
pub struct Search {
    pub seed: u64,
    /// Seedings in a batch.
    pub n_starts: usize,
    /// The most batch steps that one start takes on one table.
    pub max_steps: usize,
    pub tuning: SearchTuning,
}

impl Default for Search {
    fn default() -> Self {
        Self {
            seed: 0,
            n_starts: 8,
            max_steps: 300,
            tuning: SearchTuning::default(),
        }
    }
}

/// An independent stream of random numbers.
pub fn stream(seed: u64, index: usize) -> ChaCha8Rng {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    random.set_stream(index as u64);
    random
}

impl Search {
    /// The best few distinct candidates, best first, each nearly converged under batch steps.
    pub fn run(
        &self,
        table: &Table,
        objective: &dyn Objective,
        n_bins: usize,
        control: &Control,
    ) -> Result<Vec<Candidate>> {
        let (mut samples, seed_rows) = self.samples(table, n_bins);
        let mut tuning = self.tuning;
        // On a small table the exchange can still lift a straggler to the top, and costs little.
        tuning.lag_errors *= if table.is_small() { 2.0 } else { 1.0 };
        let whole = Stage {
            table,
            objective,
            n_bins,
            max_steps: self.max_steps,
            tuning: &tuning,
            control,
        };
        let smallest = samples.pop();
        let first = smallest.as_ref().unwrap_or(table);
        let probe = ProbeRows::new(first, n_bins);
        let advance = |field: Vec<Candidate>, places: usize, stage: Stage, steps: usize| {
            let advanced = parallel::try_map(field.iter().take(places), |candidate| {
                stage.resume(candidate, steps)
            })?;
            probe.shortlist(advanced, &stage)
        };
        // On a flat landscape only a table's own rows tell its optima apart, so many get a few
        // steps on it. The optima differ less as the table grows, and fewer are needed.
        let places_on = |larger: &Table| {
            let crowd = (self.tuning.crowded_rows / larger.len() as f64).sqrt();
            (self.n_starts as f64 * crowd.min(4.0)).ceil() as usize
        };
        let mut field = self.open(&whole.on(first), &probe, seed_rows)?;
        // Each sample is freed before the steps on the next.
        while let Some(larger) = samples.pop() {
            let steps = self.tuning.steps_per_stage;
            field = advance(field, places_on(&larger), whole.on(&larger), steps)?;
        }
        if smallest.is_some() && field.len() > 1 {
            field = advance(field, places_on(table), whole, self.tuning.first_steps)?;
        }
        if field.len() > 1 {
            // Where the leaders settle at once, the first look has ranked the field well. Where
            // they drift, it has not, and the rest get their steps too.
            let rest = field.split_off(field.len().div_ceil(3));
            field = advance(field, usize::MAX, whole, self.tuning.steps_per_stage)?;
            if self.tuning.second_chance > 0
                && 2 * field.iter().filter(|leader| leader.has_settled()).count() < field.len()
            {
                field.extend(advance(
                    rest,
                    usize::MAX,
                    whole,
                    self.tuning.steps_per_stage,
                )?);
                field = probe.shortlist(field, &whole)?;
            }
        }
        let places = field.len().div_ceil(2);
        advance(field, places, whole, usize::MAX)
    }

    /// Runs batches of starts for as long as they turn up new contenders.
    ///
    /// Each start seeds on `seed_rows` rows of its own: on one sample, all would find its optimum.
    fn open(&self, stage: &Stage, probe: &ProbeRows, seed_rows: usize) -> Result<Vec<Candidate>> {
        // With many bins, the exchange of centres within a start does more than further starts.
        let work = stage.n_bins * (stage.table.rank() + 3);
        let n_batches = (2000 / work).clamp(1, self.tuning.max_batches);
        let sampler = sampler_of(stage.table, seed_rows);
        let mut field: Vec<Candidate> = Vec::new();
        for batch in 0..n_batches {
            let known = field.len();
            field.extend(parallel::try_map(1..=self.n_starts, |start| {
                let mut random = stream(self.seed, batch * self.n_starts + start);
                match sample_of(sampler.as_ref(), stage.n_bins, &mut random) {
                    Some(table) => stage.resume(
                        &stage.on(&table).start(&mut random)?,
                        self.tuning.steps_per_stage,
                    ),
                    None => stage.start(&mut random),
                }
            })?);
            field = probe.shortlist(field, stage)?;
            if field.len() <= known {
                break;
            }
        }
        Ok(field)
    }

    /// Ever smaller samples, each drawn from the one before, and the size of the next one down.
    fn samples(&self, table: &Table, n_bins: usize) -> (Vec<Table>, usize) {
        let seed_rows = (table.len() / 50).clamp(48 * n_bins, 200 * n_bins);
        let shrinkage = table.len() as f64 / seed_rows as f64;
        let n_steps = shrinkage.log(self.tuning.growth).round() as i32;
        let mut random = stream(self.seed, 0);
        let mut samples: Vec<Table> = Vec::new();
        for level in 1..n_steps {
            let size = table.len() as f64 / shrinkage.powf(f64::from(level) / f64::from(n_steps));
            let source = sampler_of(samples.last().unwrap_or(table), size as usize);
            let sample = sample_of(source.as_ref(), n_bins, &mut random);
            samples.extend(sample);
        }
        (samples, seed_rows)
    }
}

/// A sampler, unless a sample would save little.
fn sampler_of(table: &Table, size: usize) -> Option<Sampler<'_>> {
    (2 * size < table.len()).then(|| Sampler::new(table, size))
}

/// A sample, unless a few heavy rows leave it too small for the bins.
fn sample_of(sampler: Option<&Sampler>, n_bins: usize, random: &mut ChaCha8Rng) -> Option<Table> {
    Some(sampler?.draw(random)).filter(|sample| sample.len() >= 8 * n_bins)
}
