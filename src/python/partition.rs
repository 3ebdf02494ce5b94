//! Calls that label one table: the exchange, its stability scan and geometry, and the ceiling.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::arrays::{Array2, from_matrix, slice};
use super::task::{History, Task};
use crate::certify::geometry::Geometry;
use crate::scalar::ceiling::Ceiling;
use crate::scalar::tilt::TiltSearch;
use crate::solver::exchange::{Exchange, Stride, Wanted};
use crate::solver::problem::Merging;
use crate::solver::search::Search;
use crate::solver::strategy::{Seeding, Strategy};

/// `scorebin._scores.fit.partition.SearchSettings`: what a config asks of the exchange.
#[derive(FromPyObject)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "they mirror the config's flags"
)]
struct SearchSettings {
    seed: u64,
    n_starts: usize,
    n_restarts: usize,
    is_certified: bool,
    is_random: bool,
    lloyd_steps: usize,
    max_scans: Option<usize>,
    tolerance: f64,
    batch_moves: bool,
    first_improvement: bool,
    collapse_duplicates: Option<bool>,
}

impl SearchSettings {
    fn strategy(&self, search: Search) -> Strategy {
        let seeding = match (self.is_certified, self.is_random) {
            (true, _) => Seeding::Certified,
            (_, true) => Seeding::Random,
            _ => Seeding::Search,
        };
        let stride = match (self.first_improvement, self.batch_moves) {
            (true, _) => Stride::Single(Wanted::First),
            (_, true) => Stride::Batch,
            _ => Stride::Single(Wanted::Best),
        };
        Strategy {
            seeding,
            search: Search {
                seed: self.seed,
                n_starts: self.n_starts,
                ..search
            },
            n_restarts: self.n_restarts,
            initial_labels: None,
            lloyd_steps: self.lloyd_steps,
            exchange: Exchange {
                tolerance: self.tolerance,
                max_scans: self.max_scans.unwrap_or(usize::MAX),
                stride,
                ..Exchange::default()
            },
        }
    }
}

#[derive(IntoPyObject)]
struct Solved<'py> {
    labels: Bound<'py, PyArray1<i32>>,
    metric: Array2<'py>,
    history: History<'py>,
    moves: usize,
    scans: usize,
    lloyd_steps_tried: usize,
    lloyd_steps_kept: usize,
    is_stable: bool,
    best_gain: f64,
    ceiling: Option<f64>,
}

#[pyfunction]
fn optimize<'py>(
    py: Python<'py>,
    task: Task<'py>,
    settings: SearchSettings,
    initial_labels: Option<PyReadonlyArray1<'py, i32>>,
) -> PyResult<Solved<'py>> {
    let initial_labels = initial_labels.as_ref().map(slice).transpose()?;
    let merging = Merging {
        duplicates: settings.collapse_duplicates,
        ..task.merging()
    };
    let (search, _) = task.tuned()?;
    let (labels, (solution, criterion)) = task.label(merging, |problem, output, control| {
        let initial_labels = initial_labels
            .map(|labels| problem.table_labels(labels))
            .transpose()?;
        let solution = Strategy {
            initial_labels,
            ..settings.strategy(search)
        }
        .solve(problem, control)?;
        let rule = || solution.outcome.rule(&problem.criterion);
        problem.write_labels(&solution.outcome.partition.labels, rule, output, control)?;
        Ok((solution, problem.criterion.clone()))
    })?;
    let outcome = solution.outcome;
    let steps: Vec<_> = outcome
        .history
        .iter()
        .map(|sums| (sums.clone(), criterion.value(sums)))
        .collect();
    Ok(Solved {
        labels,
        metric: from_matrix(py, &outcome.rule(&criterion).metric),
        history: History::of_means(py, &steps),
        moves: outcome.partition.moves,
        scans: outcome.scans,
        lloyd_steps_tried: solution.lloyd_steps_tried,
        lloyd_steps_kept: solution.lloyd_steps_kept,
        is_stable: outcome.is_stable,
        best_gain: outcome
            .best_move
            .map_or(f64::NEG_INFINITY, |best| best.gain),
        ceiling: solution.ceiling,
    })
}

/// The row, destination, gain and tolerance of the best single move, if any row can move.
#[pyfunction]
fn best_move(
    task: Task<'_>,
    labels: PyReadonlyArray1<'_, i32>,
    tolerance: f64,
) -> PyResult<Option<(usize, u16, f64, f64)>> {
    let labels = slice(&labels)?;
    let merging = Merging {
        within: Some(labels),
        ..task.merging()
    };
    task.run_merged(merging, |problem, control| {
        let partition = problem.partition(labels)?;
        let scan = Exchange {
            tolerance,
            max_scans: 0,
            ..Exchange::default()
        };
        let best = scan
            .run(&problem.table, &problem.criterion, partition, control)?
            .best_move;
        Ok(best.map(|best| {
            (
                problem.caller_row(best.row),
                best.to,
                best.gain,
                best.tolerance,
            )
        }))
    })
}

/// The fields of [`Geometry`], in its order.
type Measured = (f64, f64, f64, f64, f64, f64, u64, u64, u64);

#[pyfunction]
fn geometry(task: Task<'_>, labels: PyReadonlyArray1<'_, i32>) -> PyResult<Measured> {
    let labels = slice(&labels)?;
    let merging = Merging {
        duplicates: Some(true),
        within: Some(labels),
        ..task.merging()
    };
    let found = task.run_merged(merging, |problem, control| {
        let partition = problem.partition(labels)?;
        Geometry::measure(&problem.table, &problem.criterion, &partition, control)
    })?;
    Ok((
        found.violation,
        found.move_violation,
        found.gain,
        found.guaranteed_gain,
        found.allowance,
        found.excess,
        found.n_moves,
        found.n_violating,
        found.n_tied,
    ))
}

#[derive(IntoPyObject)]
struct Bounded<'py> {
    labels: Bound<'py, PyArray1<i32>>,
    value: f64,
    directions: Vec<Vec<f64>>,
}

#[pyfunction]
fn ceiling(task: Task<'_>, tighten: bool) -> PyResult<Bounded<'_>> {
    let merging = task.merging();
    let search = TiltSearch::default();
    let search = TiltSearch {
        max_probes: if tighten { search.max_probes } else { 1 },
        ..search
    };
    let (labels, ceiling) = task.label(merging, |problem, output, control| {
        let ceiling = Ceiling::new(
            &problem.table,
            &problem.criterion,
            problem.n_bins,
            search,
            control,
        )?;
        problem.write_labels(
            &ceiling.best.partition.labels,
            || ceiling.best.rule(),
            output,
            control,
        )?;
        Ok(ceiling)
    })?;
    let directions = ceiling
        .tightest
        .iter()
        .map(|intervals| intervals.direction.as_slice().to_vec());
    Ok(Bounded {
        labels,
        value: ceiling.value,
        directions: directions.collect(),
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(optimize, module)?)?;
    module.add_function(wrap_pyfunction!(best_move, module)?)?;
    module.add_function(wrap_pyfunction!(geometry, module)?)?;
    module.add_function(wrap_pyfunction!(ceiling, module)?)
}
