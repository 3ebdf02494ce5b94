//! Batch steps: every row goes to its nearest mean, in the objective's metric, at once.

use std::ops::Range;

use super::band::Band;
use super::partition::Partition;
use crate::Result;
use crate::data::table::{Label, Table};
use crate::measure::criterion::Objective;
use crate::measure::rule::Rule;
use crate::measure::sums::Sums;
use crate::support::buffer::Buffer;
use crate::support::memory;
use crate::support::parallel::{self, Control};
use crate::support::simd::TILE;

/// The share of the rows in the working set, and the steps before it is chosen again.
const BAND_SHARE: f64 = 0.12;
const STEPS_PER_BAND: usize = 20;
/// On a smaller table the working set costs more than it saves.
const BAND_FROM_ROWS_PER_BIN: usize = 500;
/// Labels that are compared at once, for a bit each.
const RUN: usize = 64;

/// When to stop stepping.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub max_steps: usize,
    /// A step that gains less than this ends the run.
    pub min_gain: f64,
}

/// Moves the rows that `rule` puts elsewhere, and returns how many moved. No bin is emptied.
///
/// Unless `margins` is empty, it gets each row's extra distance to its second nearest bin.
pub fn relabel(
    table: &Table,
    partition: &mut Partition,
    rule: &Rule,
    margins: &mut [f32],
    control: &Control,
) -> Result<usize> {
    let mut margins = margins.chunks_mut(table.chunk_rows(rule.work()));
    let chunks = table
        .chunks(rule.work())
        .map(|tiles| (tiles, margins.next()));
    memory::check_room::<(u32, Label)>(table.len());
    let changes = parallel::try_map(chunks, |(tiles, margins)| {
        control.check()?;
        Ok(find_changes(table, &partition.labels, rule, tiles, margins))
    })?;
    let before = partition.moves;
    partition.checked(table, |partition| {
        for &(row, to) in changes.iter().flatten() {
            partition.try_move(table, row as usize, to);
        }
    });
    Ok(partition.moves - before)
}

fn find_changes(
    table: &Table,
    labels: &[Label],
    rule: &Rule,
    tiles: Range<usize>,
    margins: Option<&mut [f32]>,
) -> Vec<(u32, Label)> {
    let first = tiles.start * TILE;
    let held = &labels[first..table.len().min(tiles.end * TILE)];
    let (mut nearest, mut changes) = (vec![0; held.len()], Vec::with_capacity(128));
    rule.assign_from(
        table,
        tiles.start,
        &mut nearest,
        margins.unwrap_or_default(),
    );
    let mut note = |at: usize| changes.push(((first + at) as u32, nearest[at]));
    let (whole, rest) = held.as_chunks::<RUN>();
    for (run, (held, nearest)) in whole.iter().zip(nearest.as_chunks().0).enumerate() {
        let mut differing = differences(held, nearest);
        while differing != 0 {
            let bit = differing.trailing_zeros() as usize;
            note(run * RUN + 4 * (15 - bit % 16) + bit / 16);
            differing &= differing - 1;
        }
    }
    (held.len() - rest.len()..held.len())
        .filter(|&at| held[at] != nearest[at])
        .for_each(note);
    changes
}

/// Compares four labels a word, and sets bit `16 * (at % 4) + 15 - at / 4` where they differ.
#[inline(always)]
fn differences(a: &[Label; RUN], b: &[Label; RUN]) -> u64 {
    const TOPS: u64 = 0x8000_8000_8000_8000;
    let word =
        |labels: &[Label; 4]| u64::from_le_bytes(bytemuck::cast(labels.map(Label::to_le_bytes)));
    let mut bits = 0;
    for (index, (a, b)) in a.as_chunks().0.iter().zip(b.as_chunks().0).enumerate() {
        // Labels are below 2^15, so the sum reaches a field's top bit exactly if they differ.
        bits |= (((word(a) ^ word(b)) + !TOPS) & TOPS) >> index;
    }
    bits
}

/// Labels a table by `rule` and goes on as [`accelerate`] does, until steps gain less than the
/// `share` of the table's noise. On a large table, most look only at the rows near a boundary.
///
/// Also returns whether further steps are known to be pointless.
pub fn converge(
    table: &Table,
    rule: &Rule,
    objective: &dyn Objective,
    (max_steps, share): (usize, f64),
    control: &Control,
) -> Result<(Partition, bool)> {
    let n_bins = rule.n_bins();
    let is_banded = table.len() >= BAND_FROM_ROWS_PER_BIN * n_bins && max_steps >= 4;
    let mut margins = Buffer::zeros(if is_banded { table.len() } else { 0 });
    let mut partition =
        Partition::new(table, rule.assign_with_margins(table, &mut margins), n_bins);
    let (mut value, mut metric) = objective.value_and_metric(&partition.sums);
    let min_gain = share * objective.noise(value, n_bins, table);
    let limits = |max_steps| Limits {
        max_steps,
        min_gain,
    };
    if !is_banded {
        accelerate(table, &mut partition, objective, limits(max_steps), control)?;
        return Ok((partition, false));
    }
    for steps in parallel::ranges(max_steps, STEPS_PER_BAND) {
        if steps.start > 0 {
            let rule = objective.rough_rule(partition.sums.means(), metric, value);
            relabel(table, &mut partition, &rule, &mut margins, control)?;
        }
        let mut band = Band::new(table, &partition, &margins, BAND_SHARE);
        accelerate(
            &band.table,
            &mut band.partition,
            objective,
            limits(steps.len()),
            control,
        )?;
        band.write_back(&mut partition);
        let before = value;
        (value, metric) = objective.value_and_metric(&partition.sums);
        if value - before <= min_gain * steps.len() as f64 {
            return Ok((partition, true));
        }
    }
    Ok((partition, false))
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
        let moved = relabel(
            table,
            partition,
            &objective.rough_rule(centres, metric, value),
            &mut [],
            control,
        )?;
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
            &mut [],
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::criterion::Trace;
    use crate::solver::tests::example;

    #[test]
    fn plain_steps_end_with_every_row_at_its_nearest_mean() {
        for seed in 0..8 {
            let (table, _, mut partition) = example(seed, 700, 0.1, &[]);
            let trace = Trace::of(&table);
            let steps = ascend(
                &table,
                &mut partition,
                &trace,
                500,
                |_, _| false,
                &Control::default(),
            )
            .unwrap();
            assert!(
                steps
                    .history
                    .is_sorted_by_key(|sums| -trace.squared_error(sums))
            );
            let means = Sums::of(&table, &partition.labels, 5).means();
            for (row, &label) in partition.labels.iter().enumerate() {
                let distance = |bin: usize| (table.point(row) - means.column(bin)).norm();
                assert!((0..5).all(|bin| distance(label.into()) <= distance(bin) + 1e-12));
            }
        }
    }

    #[test]
    fn steps_on_a_working_set_keep_the_sums_of_the_whole_table() {
        let (table, criterion, start) = example(0, 6000, 0.1, &[]);
        let (rule, start) = (criterion.rule(&start.sums), criterion.value(&start.sums));
        let (partition, _) =
            converge(&table, &rule, &criterion, (100, 1e-6), &Control::default()).unwrap();
        let rebuilt = Sums::of(&table, &partition.labels, 5);
        assert_eq!(rebuilt.counts, partition.sums.counts);
        assert!((&rebuilt.moments - partition.sums.moments).amax() < 1e-12);
        assert!(criterion.value(&rebuilt) > start + 1.0);
    }
}
