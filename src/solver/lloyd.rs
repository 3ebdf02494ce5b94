//! Batch steps: every row goes to its nearest mean, in the objective's metric, at once.

use std::ops::Range;

use pulp::Simd;

use super::partition::Partition;
use crate::Result;
use crate::criterion::Objective;
use crate::parallel::{self, Control};
use crate::rule::Rule;
use crate::simd::TILE;
use crate::sums::Sums;
use crate::table::{Label, Table};

/// When to stop stepping.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub max_steps: usize,
    /// A step that gains less than this ends the run.
    pub min_gain: f64,
}

/// Moves the rows that `rule` puts elsewhere, and returns how many moved. No bin is emptied.
pub fn relabel(
    table: &Table,
    partition: &mut Partition,
    rule: &Rule,
    control: &Control,
) -> Result<usize> {
    let changes = parallel::try_map(table.chunks(rule.work()), |tiles| {
        control.check()?;
        Ok(find_changes(table, &partition.labels, rule, tiles))
    })?;
    let changes = changes.into_iter().flatten();
    Ok(changes
        .filter(|&(row, to)| partition.try_move(table, row as usize, to))
        .count())
}

#[pulp::with_simd(find_changes = pulp::Arch::new())]
#[inline(always)]
fn find_changes_with<S: Simd>(
    simd: S,
    table: &Table,
    labels: &[Label],
    rule: &Rule,
    tiles: Range<usize>,
) -> Vec<(u32, Label)> {
    let mut changes = Vec::with_capacity(64);
    for tile in tiles {
        let (nearest, _) = rule.nearest::<S, false>(simd, table.tile(tile).0);
        let mut held = nearest;
        match labels[tile * TILE..].first_chunk::<TILE>() {
            Some(full) => held = *full,
            None => held[..table.rows_of(tile).len()].copy_from_slice(&labels[tile * TILE..]),
        }
        let mut differing = 0_u32;
        for at in 0..TILE {
            differing |= u32::from(held[at] != nearest[at]) << at;
        }
        while differing != 0 {
            let at = differing.trailing_zeros() as usize;
            changes.push(((tile * TILE + at) as u32, nearest[at]));
            differing &= differing - 1;
        }
    }
    changes
}

/// Steps with Nesterov's momentum, which crosses flat landscapes many times faster than plain
/// steps. Single steps may lose; the caller judges the value that is returned.
pub fn accelerate(
    table: &Table,
    partition: &mut Partition,
    objective: &dyn Objective,
    limits: Limits,
    control: &Control,
) -> Result<f64> {
    let (mut value, mut metric) = objective.value_and_metric(&partition.sums);
    let mut previous = partition.sums.means();
    let (mut streak, mut small_gains) = (0.0, 0);
    for _ in 0..limits.max_steps {
        let means = partition.sums.means();
        let centres = &means + (&means - previous) * (streak / (streak + 2.0));
        previous = means;
        let moved = relabel(table, partition, &Rule::new(centres, metric), control)?;
        let before = value;
        (value, metric) = objective.value_and_metric(&partition.sums);
        small_gains = if value - before > limits.min_gain {
            0
        } else {
            small_gains + 1
        };
        if small_gains == 3 || (moved == 0 && streak == 0.0) {
            break;
        }
        streak = if value > before { streak + 1.0 } else { 0.0 };
    }
    Ok(value)
}

/// What a run of plain steps did.
pub struct Steps {
    pub tried: usize,
    /// The sums at the start and after each step that was kept.
    pub history: Vec<Sums>,
}

/// Plain steps, each kept only if it raises the objective, until `is_done(before, after)`.
pub fn ascend(
    table: &Table,
    partition: &mut Partition,
    objective: &dyn Objective,
    max_steps: usize,
    is_done: impl Fn(f64, f64) -> bool,
    control: &Control,
) -> Result<Steps> {
    let mut steps = Steps {
        tried: 0,
        history: vec![partition.sums.clone()],
    };
    let (mut value, mut metric) = objective.value_and_metric(&partition.sums);
    while steps.tried < max_steps {
        steps.tried += 1;
        let mut next = partition.clone();
        relabel(
            table,
            &mut next,
            &Rule::new(partition.sums.means(), metric),
            control,
        )?;
        let before = value;
        (value, metric) = objective.value_and_metric(&next.sums);
        if value <= before {
            break;
        }
        *partition = next;
        steps.history.push(partition.sums.clone());
        if is_done(before, value) {
            break;
        }
    }
    Ok(steps)
}
