//! The exchange: exact moves of single rows, until a full scan finds none that gains.
//!
//! Between scans the work happens on a dense copy of the rows nearest to a boundary.

mod anchored;
mod engine;
mod gain;
mod screen;
mod sweeps;

pub use self::anchored::Anchored;
use self::engine::Engine;
pub use self::engine::{Move, Wanted};
use self::sweeps::sweep_until_settled;
use super::band::Band;
use super::lloyd::{Limits, accelerate};
use super::partition::Partition;
use crate::Result;
use crate::data::table::Table;
use crate::measure::criterion::{Criterion, Objective};
use crate::measure::rule::Rule;
use crate::measure::sums::Sums;
use crate::support::buffer::Buffer;
use crate::support::parallel::Control;

/// Batch steps, and then sweeps, on one working set.
const MAX_STEPS: usize = 200;
const MAX_SWEEPS: usize = 10;
/// A profiled criterion takes no batch steps, so its sweeps must do all the drifting.
const MAX_PROFILED_SWEEPS: usize = 40;
/// Scans in a row without a measurable gain, after which the moves are taken to be rounding.
const MAX_STALLS: usize = 50;

/// What follows a scan that finds a gain.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stride {
    /// Settle all the rows near a boundary.
    Batch,
    /// Make one move.
    Single(Wanted),
}

#[derive(Debug, Clone, Copy)]
pub struct Exchange {
    /// Gains up to this do not count. Gains within rounding never do.
    pub tolerance: f64,
    /// The most scans that moves may follow.
    pub max_scans: usize,
    /// The share of the rows in the working set.
    pub band_share: f64,
    pub stride: Stride,
}

impl Default for Exchange {
    fn default() -> Self {
        Self {
            tolerance: 0.0,
            max_scans: usize::MAX,
            band_share: 0.12,
            stride: Stride::Batch,
        }
    }
}

/// A partition after the exchange.
#[derive(Debug, Clone)]
pub struct Outcome {
    pub partition: Partition,
    pub value: f64,
    pub scans: usize,
    /// Whether the last full scan found no gain.
    pub is_stable: bool,
    /// The best move that it found; none if no row can move or the information is singular.
    pub best_move: Option<Move>,
    /// The sums at each scan.
    pub history: Vec<Sums>,
}

impl AsRef<Self> for Outcome {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl Outcome {
    /// The earliest of the best. There must be one.
    pub fn best_of<T: AsRef<Self>>(field: Vec<T>) -> T {
        let is_better = |rival: &T, held: &T| rival.as_ref().value > held.as_ref().value + 1e-13;
        let best = field.into_iter().reduce(|held, rival| {
            if is_better(&rival, &held) {
                rival
            } else {
                held
            }
        });
        best.expect("there is at least one start")
    }

    /// The nearest-mean rule in the criterion's metric.
    pub fn rule(&self, criterion: &Criterion) -> Rule {
        criterion.rule(&self.partition.sums)
    }
}

impl Exchange {
    /// The sums of `partition` must be freshly built, or nearly so.
    pub fn run(
        &self,
        table: &Table,
        criterion: &Criterion,
        mut partition: Partition,
        control: &Control,
    ) -> Result<Outcome> {
        let mut gaps = Buffer::zeros(table.len());
        let mut history = Vec::new();
        let (mut highest, mut stalls) = (f64::NEG_INFINITY, 0);
        loop {
            partition.rebuild(table);
            history.push(partition.sums.clone());
            let value = criterion.value(&partition.sums);
            stalls = if value > highest { 0 } else { stalls + 1 };
            highest = highest.max(value);
            let is_last = history.len() > self.max_scans || stalls > MAX_STALLS;
            let wanted = match self.stride {
                Stride::Single(wanted) if !is_last => wanted,
                _ => Wanted::Best,
            };
            let engine = Engine::new(criterion, &partition.sums, self.tolerance);
            let best_move = match &engine {
                Some(engine) => engine.scan(table, &partition, wanted, &mut gaps, control)?,
                None => None,
            };
            let improving = best_move.filter(Move::improves);
            let Some(next) = improving.filter(|_| !is_last) else {
                let (scans, is_stable) = (
                    history.len().min(self.max_scans),
                    engine.is_some() && improving.is_none(),
                );
                return Ok(Outcome {
                    partition,
                    value,
                    scans,
                    is_stable,
                    best_move,
                    history,
                });
            };
            let before = partition.moves;
            if self.stride == Stride::Batch {
                self.settle_boundary(table, criterion, &mut partition, &gaps, control)?;
            }
            if partition.moves == before {
                partition.labels[next.row] = next.to;
                partition.moves += 1;
            }
        }
    }

    /// Moves rows within the working set. Keeps the result only if it gains.
    fn settle_boundary(
        &self,
        table: &Table,
        criterion: &Criterion,
        partition: &mut Partition,
        gaps: &[f32],
        control: &Control,
    ) -> Result<()> {
        let mut band = Band::new(table, partition, gaps, self.band_share);
        let mut has_drifted = false;
        if criterion.is_plain() {
            let mut stepped = band.partition.clone();
            let limits = Limits {
                max_steps: MAX_STEPS,
                min_gain: self.tolerance,
            };
            let value = accelerate(&band.table, &mut stepped, criterion, limits, control)?;
            let gain = value - criterion.value(&partition.sums);
            if gain > self.tolerance {
                band.partition = stepped;
            }
            // While the bins still drift, single moves would only be undone.
            has_drifted = gain > 0.1 * criterion.noise(value, partition.sums.n_bins(), table);
        }
        // A start that is far off puts much of the table in the set; the next scan will narrow it.
        let max_sweeps = if has_drifted && !table.is_small() {
            0
        } else if band.table.len() > (table.len() / 3).max(10_000) {
            2
        } else if criterion.is_plain() {
            MAX_SWEEPS
        } else {
            MAX_PROFILED_SWEEPS
        };
        band.partition.checked(&band.table, |partition| {
            sweep_until_settled(
                &band.table,
                criterion,
                partition,
                self.tolerance,
                max_sweeps,
                control,
            )
        })?;
        if criterion.factor(&band.partition.sums).is_regular() {
            band.write_back(partition);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::solver::tests::example;

    /// The largest gain of any move, from sums that are built afresh.
    fn best_gain(table: &Table, criterion: &Criterion, partition: &Partition) -> f64 {
        let gain = |(row, to): (usize, u16)| {
            let mut labels = partition.labels.clone();
            labels[row] = to;
            criterion.value(&Sums::of(table, &labels, 5)) - criterion.value(&partition.sums)
        };
        let rows = (0..table.len())
            .filter(|&row| partition.sums.counts[usize::from(partition.labels[row])] > 1);
        let moves = rows.flat_map(|row| (0..5).map(move |to| (row, to)));
        moves
            .filter(|&(row, to)| partition.labels[row] != to)
            .map(gain)
            .fold(f64::MIN, f64::max)
    }

    #[test]
    fn a_scan_finds_the_best_move_and_the_exchange_leaves_none() {
        for (seed, interest) in (0..12).zip([&[][..], &[0], &[1, 2]].into_iter().cycle()) {
            let (table, criterion, partition) = example(seed, 90, 0.1, interest);
            let run = |exchange: Exchange| {
                exchange
                    .run(&table, &criterion, partition.clone(), &Control::default())
                    .unwrap()
            };
            let scanned = run(Exchange {
                max_scans: 0,
                ..Exchange::default()
            })
            .best_move
            .unwrap();
            assert!((scanned.gain - best_gain(&table, &criterion, &partition)).abs() < 1e-8);
            for stride in [Stride::Batch, Stride::Single(Wanted::First)] {
                let settled = run(Exchange {
                    stride,
                    ..Exchange::default()
                });
                assert!(settled.is_stable);
                assert!(best_gain(&table, &criterion, &settled.partition) < 1e-10);
                assert!(
                    settled
                        .history
                        .is_sorted_by_key(|sums| criterion.value(sums))
                );
            }
        }
    }
}
