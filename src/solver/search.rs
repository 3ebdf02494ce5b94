//! The global search: many starts on a small sample, and fewer on each larger one.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::lloyd::{Limits, accelerate};
use super::partition::Partition;
use super::sample::importance_sample;
use super::seeding::{add_centres, merge_cheapest};
use crate::Result;
use crate::criterion::Objective;
use crate::linalg::Matrix;
use crate::parallel::{self, Control};
use crate::rule::Rule;
use crate::table::Table;

pub fn knob(name: &str, default: f64) -> f64 {
    static KNOBS: std::sync::OnceLock<std::collections::HashMap<String, f64>> =
        std::sync::OnceLock::new();
    *KNOBS
        .get_or_init(|| {
            std::env::vars()
                .filter_map(|(k, v)| Some((k.strip_prefix("K_")?.to_string(), v.parse().ok()?)))
                .collect()
        })
        .get(name)
        .unwrap_or(&default)
}

#[derive(Debug, Clone, Copy)]
pub struct Search {
    pub seed: u64,
    /// Seedings on a small table. A large one gets up to eight times as many, on a sample.
    pub n_starts: usize,
    /// The most batch steps that one start takes on one table.
    pub max_steps: usize,
}

impl Default for Search {
    fn default() -> Self {
        Self {
            seed: 0,
            n_starts: 8,
            max_steps: 300,
        }
    }
}

/// An independent stream of random numbers.
pub fn stream(seed: u64, index: usize) -> ChaCha8Rng {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    random.set_stream(index as u64);
    random
}

pub struct Candidate {
    pub value: f64,
    pub partition: Partition,
}

/// One table and what a start does on it.
struct Stage<'a> {
    table: &'a Table,
    objective: &'a dyn Objective,
    n_bins: usize,
    max_steps: usize,
    control: &'a Control,
}

impl Search {
    /// The best few distinct partitions, best first, each nearly converged under batch steps.
    pub fn run(
        &self,
        table: &Table,
        objective: &dyn Objective,
        n_bins: usize,
        control: &Control,
    ) -> Result<Vec<Candidate>> {
        let samples = self.samples(table, n_bins);
        let mut stages = samples.iter().rev().chain([table]).map(|table| Stage {
            table,
            objective,
            n_bins,
            max_steps: self.max_steps,
            control,
        });
        let mut stage = stages.next().expect("the table itself is a stage");
        let bonus = (table.len() as f64 / stage.table.len() as f64 / knob("BONUS", 8.0))
            .clamp(1.0, knob("MAXBONUS", 8.0));
        let n_starts = (self.n_starts as f64 * bonus) as usize;
        let t0 = std::time::Instant::now();
        let mut field = parallel::try_map(1..=n_starts, |start| {
            stage.start(&mut stream(self.seed, start))
        })?;
        for next in stages {
            let places = (field.len() as f64 * knob("KEEP", 0.4))
                .ceil()
                .max(knob("MINKEEP", 3.0)) as usize;
            if knob("DEBUG", 0.0) > 0.0 {
                eprintln!(
                    "rows {} field {} {:?}",
                    stage.table.len(),
                    field.len(),
                    t0.elapsed()
                );
            }
            field = parallel::try_map(stage.shortlist(field, places), |candidate| {
                next.resume(&candidate)
            })?;
            stage = next;
        }
        if knob("DEBUG", 0.0) > 0.0 {
            eprintln!(
                "rows {} field {} {:?}",
                stage.table.len(),
                field.len(),
                t0.elapsed()
            );
        }
        Ok(stage.shortlist(field, self.n_starts))
    }

    /// Ever smaller samples, each drawn from the one before.
    fn samples(&self, table: &Table, n_bins: usize) -> Vec<Table> {
        let smallest = n_bins
            * (table.len() / (16 * n_bins))
                .clamp(knob("LOW", 64.0) as usize, knob("HIGH", 250.0) as usize);
        let shrinkage = table.len() as f64 / smallest as f64;
        let n_samples = (shrinkage.ln() / knob("GROW", 6.0).ln()).round().max(0.0) as i32;
        let mut random = stream(self.seed, 0);
        let mut samples: Vec<Table> = Vec::new();
        for level in 1..=n_samples {
            let size = table.len() as f64 / shrinkage.powf(f64::from(level) / f64::from(n_samples));
            let sample =
                importance_sample(samples.last().unwrap_or(table), size as usize, &mut random);
            // A few rows may hold nearly all the weight, and leave too small a sample.
            if sample.len() < 8 * n_bins {
                break;
            }
            samples.push(sample);
        }
        samples
    }
}

impl Stage<'_> {
    /// Differences in value below this are the noise of a table of this size.
    fn noise(&self, value: f64) -> f64 {
        self.objective.loss(value) * self.n_bins as f64 / self.table.len() as f64
    }

    fn converge(&self, rule: &Rule, patience: f64) -> Result<Candidate> {
        let mut partition = Partition::by_rule(self.table, rule);
        let start = self.objective.value_and_metric(&partition.sums).0;
        let limits = Limits {
            max_steps: self.max_steps,
            min_gain: self.noise(start) / patience,
        };
        let value = accelerate(
            self.table,
            &mut partition,
            self.objective,
            limits,
            self.control,
        )?;
        Ok(Candidate { value, partition })
    }

    fn resume(&self, candidate: &Candidate) -> Result<Candidate> {
        let sums = &candidate.partition.sums;
        let rule = Rule::new(sums.means(), self.objective.value_and_metric(sums).1);
        let mut resumed = self.converge(&rule, knob("PATIENCE", 20.0))?;
        resumed.partition.moves += candidate.partition.moves;
        Ok(resumed)
    }

    /// Seeds and converges, then adds centres where the error is and merges away as many, for as
    /// long as that gains. Batch steps alone cannot carry a centre from one region to another.
    fn start(&self, random: &mut ChaCha8Rng) -> Result<Candidate> {
        let none = Matrix::zeros(self.table.rank(), 0);
        let seeds = add_centres(self.table, &none, self.n_bins, random);
        let patience = knob("PATIENCE0", 10.0);
        let mut best = self.converge(&Rule::euclidean(seeds), patience)?;
        let mut count = (self.n_bins / knob("BREATH", 6.0) as usize)
            .max(1)
            .min(self.table.len() - self.n_bins);
        if knob("BREATH", 6.0) > 100.0 {
            count = 0;
        }
        while count > 0 {
            let more = add_centres(self.table, &best.partition.sums.means(), count, random);
            let crowded = self.converge(&Rule::euclidean(more), knob("CROWD", 0.5))?;
            let fewer = merge_cheapest(&crowded.partition.sums, count);
            let mut rival = self.converge(&Rule::euclidean(fewer), patience)?;
            if rival.value <= best.value + self.noise(best.value) {
                count /= 2;
            }
            if rival.value > best.value {
                rival.partition.moves += best.partition.moves + crowded.partition.moves;
                best = rival;
            }
        }
        Ok(best)
    }

    /// Up to `places` candidates that differ from each other and could yet prove the best.
    fn shortlist(&self, mut field: Vec<Candidate>, places: usize) -> Vec<Candidate> {
        field.sort_by(|a, b| b.value.total_cmp(&a.value));
        let spread = self.objective.loss(field[0].value) / (self.table.len() as f64).sqrt();
        let cutoff = field[0].value - knob("WINDOW", 3.0) * spread;
        let mut kept: Vec<Candidate> = Vec::new();
        for candidate in field {
            let is_new = || {
                kept.iter()
                    .all(|other| differ(&candidate.partition, &other.partition))
            };
            if kept.is_empty() || (kept.len() < places && candidate.value >= cutoff && is_new()) {
                kept.push(candidate);
            }
        }
        kept
    }
}

/// Whether two partitions disagree on more than a sliver of the rows, however they number their bins.
fn differ(a: &Partition, b: &Partition) -> bool {
    // A majority vote finds, for each of a's bins, the bin of b that takes most of it.
    let mut votes = vec![(0, 0_u32); a.sums.n_bins()];
    let stride = (a.labels.len() / (256 * votes.len())).max(1);
    let pairs = || a.labels.iter().zip(&b.labels).step_by(stride);
    for (&bin, &other) in pairs() {
        let (partner, lead) = &mut votes[usize::from(bin)];
        if *lead == 0 {
            *partner = other;
        }
        *lead = if *partner == other {
            *lead + 1
        } else {
            *lead - 1
        };
    }
    let strays = pairs()
        .filter(|&(&bin, &other)| votes[usize::from(bin)].0 != other)
        .count();
    strays as f64 > knob("SLIVER", 0.02) * pairs().len() as f64
}
