//! The binding of the distance correlation.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::arrays::slice;
use super::runner::run;
use crate::measure::distance::{Wanted, correlation};

type Gradient<'py> = Option<Bound<'py, PyArray1<f64>>>;

#[pyfunction]
fn distance_correlation<'py>(
    py: Python<'py>,
    x: PyReadonlyArray1<'py, f64>,
    y: PyReadonlyArray1<'py, f64>,
    weights: Option<PyReadonlyArray1<'py, f64>>,
    by_x: bool,
    by_y: bool,
    n_threads: Option<usize>,
) -> PyResult<(f64, Gradient<'py>, Gradient<'py>)> {
    let (x, y) = (slice(&x)?, slice(&y)?);
    let weights = weights.as_ref().map(slice).transpose()?;
    let found = run(py, n_threads, 60 * x.len(), |control| {
        correlation(x, y, weights, Wanted { by_x, by_y }, control)
    })?;
    let to_array = |gradient: Vec<f64>| gradient.into_pyarray(py);
    Ok((
        found.value,
        found.by_x.map(to_array),
        found.by_y.map(to_array),
    ))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(distance_correlation, module)?)
}
