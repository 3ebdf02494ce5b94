//! Calls that pass over the caller's rows once: the frame, bin sums and prediction.

use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::arrays::{Array2, PyBlock, from_matrix, slice, to_blocks, to_matrix, unfilled};
use super::runner::run;
use crate::data::frame::{Frame, FrameOptions};
use crate::data::rows::Rows;
use crate::measure::rule::Rule;
use crate::solver::problem::duplicates;
use crate::support::parallel::Control;

/// `scorebin._scores.measure.frame.Rows`: scores, weights and the threads to use on them.
#[derive(FromPyObject)]
pub struct PyRows<'py> {
    blocks: Vec<PyBlock<'py>>,
    weights: Option<PyReadonlyArray1<'py, f64>>,
    n_threads: Option<usize>,
}

impl PyRows<'_> {
    pub fn borrowed(&self) -> PyResult<Rows<'_>> {
        let weights = self.weights.as_ref().map(slice).transpose()?;
        Ok(Rows::of_blocks(to_blocks(&self.blocks)?, weights)?)
    }

    /// Runs a job that takes about `cost` nanoseconds for each score.
    pub fn run<T: Send>(
        &self,
        cost: usize,
        job: impl FnOnce(Rows, &Control) -> crate::Result<T> + Send,
    ) -> PyResult<T> {
        let rows = self.borrowed()?;
        let cost = (rows.len() * rows.n_columns()).saturating_mul(cost);
        Python::attach(|py| run(py, self.n_threads, cost, |control| job(rows, control)))
    }
}

/// The fields of `scorebin._scores.measure.frame.Frame` that the core reads.
#[derive(FromPyObject)]
pub struct PyFrame<'py> {
    pub matrix: PyReadonlyArray2<'py, f64>,
    loadings: PyReadonlyArray2<'py, f64>,
    n_nuisance: usize,
    prior_root: PyReadonlyArray2<'py, f64>,
    total_weight: f64,
    has_negative_weights: bool,
}

impl From<PyFrame<'_>> for Frame {
    fn from(frame: PyFrame<'_>) -> Self {
        Self {
            matrix: to_matrix(&frame.matrix),
            loadings: to_matrix(&frame.loadings),
            n_nuisance: frame.n_nuisance,
            prior_root: to_matrix(&frame.prior_root),
            total_weight: frame.total_weight,
            has_negative_weights: frame.has_negative_weights,
        }
    }
}

#[derive(IntoPyObject)]
struct FrameFields<'py> {
    matrix: Array2<'py>,
    loadings: Array2<'py>,
    n_nuisance: usize,
    prior_root: Array2<'py>,
    total_weight: f64,
    has_negative_weights: bool,
}

#[pyfunction]
fn frame<'py>(
    py: Python<'py>,
    rows: PyRows<'py>,
    interest: Vec<usize>,
    prior: Option<PyReadonlyArray2<'py, f64>>,
    rank_rtol: f64,
) -> PyResult<FrameFields<'py>> {
    let options = FrameOptions {
        interest,
        prior: prior.as_ref().map(to_matrix),
        rank_rtol,
    };
    let frame = rows.run(1 + rows.borrowed()?.n_columns() / 16, |rows, control| {
        Frame::new(&rows, &options, control)
    })?;
    Ok(FrameFields {
        matrix: from_matrix(py, &frame.matrix),
        loadings: from_matrix(py, &frame.loadings),
        n_nuisance: frame.n_nuisance,
        prior_root: from_matrix(py, &frame.prior_root),
        total_weight: frame.total_weight,
        has_negative_weights: frame.has_negative_weights,
    })
}

#[pyfunction]
fn bin_totals<'py>(
    py: Python<'py>,
    rows: PyRows<'py>,
    labels: PyReadonlyArray1<'py, i32>,
    n_bins: usize,
    scale: f64,
) -> PyResult<(Bound<'py, PyArray1<i64>>, Array2<'py>)> {
    let labels = slice(&labels)?;
    let totals = rows.run(1, |rows, _| rows.totals(labels, n_bins, scale))?;
    Ok((
        PyArray1::from_vec(py, totals.counts),
        from_matrix(py, &totals.sums.transpose()),
    ))
}

#[pyfunction]
fn fingerprint(rows: PyRows<'_>) -> PyResult<u64> {
    rows.run(1, |rows, _| Ok(rows.fingerprint()))
}

#[pyfunction]
fn count_distinct(rows: PyRows<'_>, enough: usize) -> PyResult<usize> {
    rows.run(1, |rows, _| Ok(duplicates::count_distinct(&rows, enough)))
}

/// Runs a job that labels rows, writing straight into the array that Python gets.
pub fn labelling<T>(
    py: Python<'_>,
    n_rows: usize,
    job: impl FnOnce(&mut [i32]) -> PyResult<T>,
) -> PyResult<(Bound<'_, PyArray1<i32>>, T)> {
    let labels = unfilled(py, &[n_rows])?;
    let outcome = job(labels.readwrite().as_slice_mut()?)?;
    Ok((labels, outcome))
}

#[pyfunction]
fn predict<'py>(
    py: Python<'py>,
    blocks: Vec<PyBlock<'py>>,
    n_threads: Option<usize>,
    matrix: PyReadonlyArray2<'py, f64>,
    centres: PyReadonlyArray2<'py, f64>,
    metric: PyReadonlyArray2<'py, f64>,
) -> PyResult<Bound<'py, PyArray1<i32>>> {
    let (rows, matrix) = (to_blocks(&blocks)?, to_matrix(&matrix));
    let rule = to_rule(&centres, &metric)?;
    let cost = rows.n_rows() * rows.n_columns() * (1 + rule.n_bins() / 16);
    let (labels, ()) = labelling(py, rows.n_rows(), |labels| {
        run(py, n_threads, cost, |control| {
            rule.predict(&rows, &matrix, labels, control)
        })
    })?;
    Ok(labels)
}

pub fn to_rule(
    centres: &PyReadonlyArray2<'_, f64>,
    metric: &PyReadonlyArray2<'_, f64>,
) -> PyResult<Rule> {
    if metric.shape() != [centres.shape()[1]; 2] || centres.is_empty() {
        return Err(crate::Error::Input("the rule's centres and metric do not fit".into()).into());
    }
    Ok(Rule::new(to_matrix(centres).transpose(), to_matrix(metric)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(frame, module)?)?;
    module.add_function(wrap_pyfunction!(bin_totals, module)?)?;
    module.add_function(wrap_pyfunction!(fingerprint, module)?)?;
    module.add_function(wrap_pyfunction!(count_distinct, module)?)?;
    module.add_function(wrap_pyfunction!(predict, module)?)
}
