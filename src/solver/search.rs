//! The global search: many starts on a small sample, and fewer on each larger one.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::lloyd::{Limits, converge};
use super::partition::Partition;
use super::sample::importance_sample;
use super::seeding::{add_centres, merge_cheapest};
use crate::Result;
use crate::criterion::Objective;
use crate::linalg::Matrix;
use crate::parallel::{self, Control};
use crate::rule::Rule;
use crate::sums::Sums;
use crate::table::{Label, Table};

const MOST_CONTENDERS: usize = 256;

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

/// Where one start has got to.
#[derive(Debug, Clone)]
pub struct Candidate {
    pub value: f64,
    rule: Rule,
    moves: usize,
}

impl Candidate {
    pub fn partition(&self, table: &Table) -> Partition {
        Partition {
            moves: self.moves,
            ..Partition::by_rule(table, &self.rule)
        }
    }
}

/// One table and what a start does on it.
#[derive(Clone, Copy)]
struct Stage<'a> {
    table: &'a Table,
    /// The smallest sample, on which candidates are told apart.
    witness: &'a Table,
    objective: &'a dyn Objective,
    n_bins: usize,
    max_steps: usize,
    control: &'a Control,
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
        let t0 = std::time::Instant::now();
        let log = |what: &str, rows: usize, field: &[Candidate]| {
            if knob("DEBUG", 0.0) > 0.0 {
                eprintln!(
                    "{what} rows {rows} field {} best {:.6} {:?}",
                    field.len(),
                    field[0].value,
                    t0.elapsed()
                );
            }
        };
        let (samples, seed_rows) = self.samples(table, n_bins);
        let tables: Vec<&Table> = samples.iter().rev().chain([table]).collect();
        let first = Stage {
            table: tables[0],
            witness: tables[0],
            objective,
            n_bins,
            max_steps: self.max_steps,
            control,
        };
        let mut field = self.open(&first, seed_rows)?;
        log("open", first.table.len(), &field);
        for &table in &tables[1..] {
            // On a flat landscape only a table's own rows tell its optima apart, so many get a few
            // steps on it. The optima differ less as the table grows, and fewer are needed.
            let crowd = (knob("CROWDROWS", 2e6) / table.len() as f64)
                .sqrt()
                .min(knob("MAXCROWD", 4.0));
            field.truncate((self.n_starts as f64 * crowd).ceil() as usize);
            let stage = Stage { table, ..first };
            let is_last = table.len() == tables[tables.len() - 1].len();
            field = stage.advance(
                &field,
                if is_last {
                    knob("STEPS1", 4.0)
                } else {
                    knob("STEPS0", 20.0)
                } as usize,
            )?;
            log("level", table.len(), &field);
        }
        let last = Stage { table, ..first };
        for (steps, keep) in [
            (knob("STEPS2", 20.0) as usize, knob("KEEP2", 2.0)),
            (usize::MAX, knob("KEEP3", 2.0)),
        ] {
            field.truncate((field.len() as f64 / keep).ceil().max(knob("MINKEEP", 4.0)) as usize);
            field = last.advance(&field, steps)?;
            log("last", table.len(), &field);
        }
        field.truncate(self.n_starts);
        Ok(field)
    }

    /// Runs batches of starts for as long as they turn up new contenders.
    ///
    /// Each start seeds on `seed_rows` rows of its own: on one sample, all would find its optimum.
    fn open(&self, stage: &Stage, seed_rows: usize) -> Result<Vec<Candidate>> {
        let n_batches = (knob("BATCHWORK", 2000.0) as usize
            / (stage.n_bins * (stage.table.rank() + 3)))
            .clamp(1, knob("MAXBONUS", 5.0) as usize);
        let mut field: Vec<Candidate> = Vec::new();
        for batch in 0..n_batches {
            let known = field.len();
            let streams =
                (1..=self.n_starts).map(|start| stream(self.seed, batch * self.n_starts + start));
            field.extend(parallel::try_map(streams, |mut random| {
                let Some(sample) = sample_of(stage.table, seed_rows, stage.n_bins, &mut random)
                else {
                    return stage.start(&mut random);
                };
                stage.resume(
                    &Stage {
                        table: &sample,
                        ..*stage
                    }
                    .start(&mut random)?,
                    knob("STEPS0", 20.0) as usize,
                )
            })?);
            field = stage.shortlist(field)?;
            if field.len() <= known.max(knob("ALONE", 1.0) as usize) {
                break;
            }
        }
        Ok(field)
    }

    /// Ever smaller samples, each drawn from the one before, and the size of the next one down.
    fn samples(&self, table: &Table, n_bins: usize) -> (Vec<Table>, usize) {
        let seed_rows = n_bins
            * (table.len() / (knob("DIV", 50.0) as usize * n_bins))
                .clamp(knob("LOW", 48.0) as usize, knob("HIGH", 200.0) as usize);
        let shrinkage = table.len() as f64 / seed_rows as f64;
        let n_steps = (shrinkage.ln() / knob("GROW", 6.0).ln()).round() as i32;
        let mut random = stream(self.seed, 0);
        let mut samples: Vec<Table> = Vec::new();
        for level in 1..n_steps {
            let size = table.len() as f64 / shrinkage.powf(f64::from(level) / f64::from(n_steps));
            samples.extend(sample_of(
                samples.last().unwrap_or(table),
                size as usize,
                n_bins,
                &mut random,
            ));
        }
        (samples, seed_rows)
    }
}

/// A sample, unless it would save little or a few heavy rows leave it too small for the bins.
fn sample_of(table: &Table, size: usize, n_bins: usize, random: &mut ChaCha8Rng) -> Option<Table> {
    let sample = (2 * size < table.len()).then(|| importance_sample(table, size, random))?;
    (sample.len() >= 8 * n_bins).then_some(sample)
}

impl Stage<'_> {
    /// Differences in value below this are the noise of a table of this size.
    fn noise(&self, value: f64) -> f64 {
        self.objective.loss(value) * self.n_bins as f64 / self.table.len() as f64
    }

    fn converge(&self, rule: &Rule, patience: f64, max_steps: usize) -> Result<(Candidate, Sums)> {
        let mut partition = Partition::by_rule(self.table, rule);
        let start = self.objective.value_and_metric(&partition.sums).0;
        let limits = Limits {
            max_steps: max_steps.min(self.max_steps),
            min_gain: self.noise(start) / patience,
        };
        converge(
            self.table,
            &mut partition,
            self.objective,
            limits,
            self.control,
        )?;
        let (value, metric) = self.objective.value_and_metric(&partition.sums);
        let rule = Rule::new(partition.sums.means(), metric);
        Ok((
            Candidate {
                value,
                rule,
                moves: partition.moves,
            },
            partition.sums,
        ))
    }

    fn resume(&self, candidate: &Candidate, max_steps: usize) -> Result<Candidate> {
        let (resumed, _) = self.converge(&candidate.rule, knob("PATIENCE", 20.0), max_steps)?;
        Ok(Candidate {
            moves: candidate.moves + resumed.moves,
            ..resumed
        })
    }

    /// Takes every candidate some steps further, and shortlists them.
    fn advance(&self, field: &[Candidate], max_steps: usize) -> Result<Vec<Candidate>> {
        self.shortlist(parallel::try_map(field, |candidate| {
            self.resume(candidate, max_steps)
        })?)
    }

    /// Seeds and converges, then adds centres where the error is and merges away as many, for as
    /// long as that gains. Batch steps alone cannot carry a centre from one region to another.
    fn start(&self, random: &mut ChaCha8Rng) -> Result<Candidate> {
        let none = Matrix::zeros(self.table.rank(), 0);
        let seeds = add_centres(self.table, &none, self.n_bins, random, self.control)?;
        let patience = knob("PATIENCE0", 10.0);
        let (mut best, _) = self.converge(&Rule::euclidean(seeds), patience, usize::MAX)?;
        let mut count = (self.n_bins / knob("BREATH", 6.0) as usize)
            .max(1)
            .min(self.table.len() - self.n_bins);
        if knob("BREATH", 6.0) > 100.0 {
            count = 0;
        }
        while count > 0 {
            let more = add_centres(self.table, &best.rule.centres, count, random, self.control)?;
            let (crowded, sums) =
                self.converge(&Rule::euclidean(more), knob("CROWD", 0.5), usize::MAX)?;
            let fewer = merge_cheapest(&sums, count);
            let (mut rival, _) = self.converge(&Rule::euclidean(fewer), patience, usize::MAX)?;
            if rival.value <= best.value + self.noise(best.value) {
                count /= 2;
            }
            if rival.value > best.value {
                rival.moves += best.moves + crowded.moves;
                best = rival;
            }
        }
        Ok(best)
    }

    /// The candidates that differ from each other and could yet prove the best, best first.
    fn shortlist(&self, mut field: Vec<Candidate>) -> Result<Vec<Candidate>> {
        field.sort_by(|a, b| b.value.total_cmp(&a.value));
        let spread = self.objective.loss(field[0].value) / (self.table.len() as f64).sqrt();
        let cutoff = field[0].value - knob("WINDOW", 3.0) * spread;
        let (mut kept, mut labellings) = (Vec::new(), Vec::<Vec<Label>>::new());
        for candidate in field {
            if kept.len() == MOST_CONTENDERS || (!kept.is_empty() && candidate.value < cutoff) {
                break;
            }
            self.control.check()?;
            let labels = candidate.rule.assign(self.witness);
            if labellings
                .iter()
                .all(|other| differ(&labels, other, self.n_bins))
            {
                labellings.push(labels);
                kept.push(candidate);
            }
        }
        Ok(kept)
    }
}

/// Whether two labellings disagree on more than a sliver of the rows, however they number their bins.
fn differ(a: &[Label], b: &[Label], n_bins: usize) -> bool {
    let allowed = (knob("SLIVER", 0.02) * a.len() as f64) as usize;
    // A majority vote finds, for each of a's bins, the bin of b that takes most of it.
    let mut votes = vec![(0, 0_u32); n_bins];
    for (&bin, &other) in a.iter().zip(b).step_by((a.len() / (24 * n_bins)).max(1)) {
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
    let mut strays = a
        .iter()
        .zip(b)
        .filter(|&(&bin, &other)| votes[usize::from(bin)].0 != other);
    strays.nth(allowed).is_some()
}
