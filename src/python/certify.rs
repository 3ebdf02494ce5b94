//! Calls that say how far labels can be trusted: the proof of optimality and the sampling error.

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arrays::{slice, to_matrix};
use super::scores::PyRows;
use super::task::Task;
use crate::Error;
use crate::certify::BranchAndBound;
use crate::measure::criterion::Objective;
use crate::measure::influence::Influence;
use crate::solver::Partition;
use crate::solver::problem::Merging;
use crate::solver::strategy::Strategy;

/// `scorebin.certify.CertificationConfig`.
#[derive(FromPyObject)]
struct Config {
    max_nodes: u64,
    max_rows: usize,
    gain_tolerance: f64,
}

#[derive(IntoPyObject)]
struct Certified<'py> {
    labels: Bound<'py, PyArray1<i32>>,
    is_improved: bool,
    ceiling: Option<f64>,
    nodes: u64,
}

#[pyfunction]
fn certify<'py>(
    task: Task<'py>,
    config: Config,
    incumbent: Option<PyReadonlyArray1<'py, i32>>,
) -> PyResult<Certified<'py>> {
    let incumbent = incumbent.as_ref().map(slice).transpose()?;
    let merging = Merging {
        within: incumbent,
        ..task.merging()
    };
    let search = BranchAndBound {
        max_nodes: config.max_nodes,
        tolerance: config.gain_tolerance,
    };
    let (labels, certificate) = task.label(merging, |problem, output, control| {
        let (table, criterion, n_bins) = (&problem.table, &problem.criterion, problem.n_bins);
        problem.require_enough_bins()?;
        if table.len() > config.max_rows {
            return Err(Error::Input(format!(
                "the table has {} distinct rows with weight, more than max_rows={}, and a proof \
                 takes exponential time",
                table.len(),
                config.max_rows
            )));
        }
        let incumbent = match incumbent {
            Some(labels) => problem.table_labels(labels)?,
            None => {
                Strategy::default()
                    .solve(problem, control)?
                    .outcome
                    .partition
                    .labels
            }
        };
        let certificate = search.run(table, criterion, &incumbent, n_bins, control)?;
        let best = Partition::new(
            table,
            certificate.better.clone().unwrap_or(incumbent),
            n_bins,
        );
        let rule = || criterion.rule(&best.sums);
        problem.write_labels(&best.labels, rule, output, control)?;
        Ok(certificate)
    })?;
    Ok(Certified {
        labels,
        is_improved: certificate.better.is_some(),
        ceiling: certificate.ceiling,
        nodes: certificate.nodes,
    })
}

#[pyfunction]
fn influence_moments(
    rows: PyRows<'_>,
    labels: PyReadonlyArray1<'_, i32>,
    slopes: PyReadonlyArray2<'_, f64>,
    offsets: Vec<f64>,
    unbinned_root: PyReadonlyArray2<'_, f64>,
    scale: f64,
) -> PyResult<(f64, f64)> {
    let labels = slice(&labels)?;
    let influence = Influence {
        slopes: to_matrix(&slopes),
        offsets,
        unbinned_root: to_matrix(&unbinned_root),
    };
    let cost = 1 + influence.unbinned_root.ncols() / 2;
    rows.run(cost, |rows, control| {
        influence.moments(&rows, labels, scale, control)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(certify, module)?)?;
    module.add_function(wrap_pyfunction!(influence_moments, module)?)
}
