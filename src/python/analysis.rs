//! Bindings of the template analysis's kernels.

use std::ops::Range;

use numpy::{
    PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3, PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use super::arrays::{PyNumbers, slice};
use super::runner::run;
use crate::analysis::edges::{Grid, View};
use crate::analysis::histogram;
use crate::analysis::score_model::network::{Examples, Training};
use crate::analysis::score_model::{self, Axis, Basis, Forms};
use crate::analysis::segments::Segments;
use crate::analysis::smoothing::Cells;
use crate::support::linalg::Matrix;
use crate::support::{memory, parallel};

type Vector<'py> = PyReadonlyArray1<'py, f64>;
type Table<'py> = PyReadonlyArray2<'py, f64>;
type Floats<'py> = Bound<'py, PyArray1<f64>>;
type Labels<'py> = Bound<'py, PyArray1<i32>>;

/// The fields of the Python class of the same name.
#[derive(FromPyObject)]
struct Features<'py> {
    axes: Vec<(f64, f64, Option<f64>, f64, f64)>,
    products: Vec<(usize, usize)>,
    hinges: Vec<(usize, f64)>,
    layers: Vec<Table<'py>>,
}

impl Features<'_> {
    fn basis(self) -> PyResult<Basis> {
        let named = |(low, high, log_shift, centre, scale)| Axis {
            low,
            high,
            log_shift,
            centre,
            scale,
        };
        let axes = self.axes.into_iter().map(named).collect();
        let mut basis = Basis::new(axes, self.products, self.hinges)?;
        for layer in &self.layers {
            basis = basis.with_layer(slice(layer)?.to_vec())?;
        }
        Ok(basis)
    }
}

fn slices<'a>(columns: &'a [Vector<'_>]) -> PyResult<(Vec<&'a [f64]>, usize)> {
    let columns: Vec<_> = columns.iter().map(slice).collect::<PyResult<_>>()?;
    let n_rows = columns.first().map_or(0, |column| column.len());
    Ok((columns, n_rows))
}

fn segments<'a>(allowed: &'a [PyReadonlyArray2<'_, bool>]) -> PyResult<Segments<'a>> {
    let tables: Vec<_> = allowed.iter().map(slice).collect::<PyResult<_>>()?;
    Ok(Segments::new(&tables)?)
}

/// A `NumPy` table's rows become the matrix's columns.
fn transposed(table: &Table<'_>) -> PyResult<Matrix> {
    let (values, shape) = (slice(table)?, table.shape());
    let (n_rows, n_columns) = (shape[1], shape[0]);
    run(table.py(), None, 0, |_| {
        Ok(Matrix::from_vec(
            n_rows,
            n_columns,
            memory::concat(&[values]),
        ))
    })
}

#[pyfunction]
fn locate_cells<'py>(
    py: Python<'py>,
    values: Vector<'_>,
    cuts: Vector<'_>,
) -> PyResult<Labels<'py>> {
    let (values, cuts) = (slice(&values)?, slice(&cuts)?);
    let cells = run(py, None, 5 * values.len(), |_| {
        Ok(histogram::locate(values, cuts))
    })?;
    Ok(PyArray1::from_vec(py, cells))
}

#[pyfunction]
fn factorise<'py>(
    py: Python<'py>,
    records: PyReadonlyArray2<'_, u8>,
) -> PyResult<(Labels<'py>, Vec<usize>)> {
    let (bytes, width) = (slice(&records)?, records.shape()[1]);
    let (codes, firsts) = run(py, None, 0, |_| Ok(histogram::factorise(bytes, width)))?;
    Ok((PyArray1::from_vec(py, codes), firsts))
}

#[pyfunction]
fn sum_columns<'py>(
    py: Python<'py>,
    cells: PyReadonlyArray1<'_, i32>,
    n_cells: usize,
    columns: Vec<PyNumbers<'_>>,
    factors: Option<Table<'_>>,
) -> PyResult<Floats<'py>> {
    let cells = slice(&cells)?;
    let borrowed = columns.iter().map(PyNumbers::borrowed);
    let columns: Vec<_> = borrowed.collect::<PyResult<_>>()?;
    let factors = match &factors {
        Some(table) => Some((slice(table)?, table.shape()[1])),
        None => None,
    };
    let sums = run(
        py,
        None,
        cells.len() * columns.len() * factors.map_or(1, |(_, width)| width),
        |control| histogram::sum_columns(cells, n_cells, &columns, factors, control),
    )?;
    Ok(PyArray1::from_vec(py, sums))
}

#[pyfunction]
fn most_bins(allowed: Vec<PyReadonlyArray2<'_, bool>>) -> PyResult<usize> {
    Ok(segments(&allowed)?.most_bins())
}

/// The tables, and the result, are `[process][cell]`.
#[pyfunction]
fn smooth_yields<'py>(
    py: Python<'py>,
    places: Vector<'_>,
    reference: Table<'_>,
    yields: Table<'_>,
    units: Table<'_>,
) -> PyResult<Floats<'py>> {
    let places = slice(&places)?;
    let [reference, yields, units] = [slice(&reference)?, slice(&yields)?, slice(&units)?];
    let smooth = run(py, None, 500 * yields.len(), |_| {
        let smoothed = |own: Range<usize>| {
            let [reference, yields, units] =
                [reference, yields, units].map(|all| &all[own.clone()]);
            Cells {
                places,
                reference,
                yields,
                units,
            }
            .smoothed()
        };
        Ok(parallel::map(parallel::ranges(yields.len(), places.len()), smoothed).concat())
    })?;
    Ok(PyArray1::from_vec(py, smooth))
}

/// The boundaries, their information and its ceiling. A view is its slopes, variances, prior and
/// weight. `counts` is the number of bins in all, or in each channel.
#[pyfunction]
fn best_edges(
    py: Python<'_>,
    views: Vec<(Table<'_>, Vector<'_>, Table<'_>, f64)>,
    allowed: Vec<PyReadonlyArray2<'_, bool>>,
    counts: Vec<usize>,
    tolerance: f64,
) -> PyResult<(Vec<usize>, f64, f64)> {
    let views = views.iter().map(|(slopes, variances, prior, weight)| {
        Ok(View {
            slopes: transposed(slopes)?,
            variances: slice(variances)?,
            prior: transposed(prior)?,
            weight: *weight,
        })
    });
    let prescribed = if counts.len() > 1 { &counts[..] } else { &[] };
    let grid = Grid {
        views: views.collect::<PyResult<_>>()?,
        segments: segments(&allowed)?.with_counts(prescribed),
    };
    let n_bins = counts.iter().sum();
    let cost = n_bins
        * grid
            .views
            .iter()
            .map(|view| view.slopes.len())
            .sum::<usize>();
    let edges = run(py, None, cost, |control| {
        grid.best_edges(n_bins, tolerance, control)
    })?;
    Ok((edges.boundaries, edges.information, edges.ceiling))
}

#[pyfunction]
fn score_features<'py>(
    py: Python<'py>,
    features: Features<'_>,
    columns: Vec<Vector<'_>>,
) -> PyResult<Floats<'py>> {
    let (basis, (columns, n_rows)) = (features.basis()?, slices(&columns)?);
    let cost = n_rows * basis.n_features();
    let values = run(py, None, cost, |control| basis.features(&columns, control))?;
    Ok(PyArray1::from_vec(py, values))
}

#[pyfunction]
fn score_forms<'py>(
    py: Python<'py>,
    features: Features<'_>,
    logits: Table<'_>,
    forms: PyReadonlyArray3<'_, f64>,
    columns: Vec<Vector<'_>>,
) -> PyResult<Floats<'py>> {
    let (basis, (columns, n_rows)) = (features.basis()?, slices(&columns)?);
    let model = Forms::new(&basis, slice(&logits)?, slice(&forms)?)?;
    let values = run(py, None, n_rows * forms.len(), |control| {
        model.values(&columns, control)
    })?;
    Ok(PyArray1::from_vec(py, values))
}

#[pyfunction]
fn largest_form<'py>(
    py: Python<'py>,
    features: Features<'_>,
    logits: Table<'_>,
    forms: PyReadonlyArray3<'_, f64>,
    columns: Vec<Vector<'_>>,
) -> PyResult<Labels<'py>> {
    let (basis, (columns, n_rows)) = (features.basis()?, slices(&columns)?);
    let model = Forms::new(&basis, slice(&logits)?, slice(&forms)?)?;
    let labels = run(py, None, n_rows * forms.len(), |control| {
        model.largest(&columns, control)
    })?;
    Ok(PyArray1::from_vec(py, labels))
}

#[pyfunction]
fn cross_entropy<'py>(
    py: Python<'py>,
    features: Vec<Vector<'_>>,
    classes: PyReadonlyArray1<'_, i32>,
    weights: Vector<'_>,
    logits: Vector<'_>,
) -> PyResult<(f64, Floats<'py>)> {
    let (features, classes) = (slices(&features)?.0, slice(&classes)?);
    let (weights, logits) = (slice(&weights)?, slice(&logits)?);
    let (loss, gradient) = run(py, None, classes.len() * logits.len(), |_| {
        score_model::cross_entropy(&features, classes, weights, logits)
    })?;
    Ok((loss, PyArray1::from_vec(py, gradient)))
}

/// `training` is the widths, the epochs, the size of a batch, the rate and the seed.
#[pyfunction]
fn train_network(
    py: Python<'_>,
    inputs: Table<'_>,
    classes: PyReadonlyArray1<'_, i32>,
    weights: Vector<'_>,
    targets: Table<'_>,
    training: (Vec<usize>, usize, usize, f64, u64),
) -> PyResult<Vec<Vec<f64>>> {
    let (classes, (widths, epochs, batch, rate, seed)) = (slice(&classes)?, training);
    let examples = Examples {
        inputs: slice(&inputs)?,
        classes,
        n_classes: classes.iter().max().map_or(0, |&last| last as usize + 1),
        weights: slice(&weights)?,
        targets: slice(&targets)?,
    };
    let training = Training {
        widths,
        epochs,
        batch,
        rate,
        seed,
    };
    run(py, None, 1000 * epochs * classes.len(), |control| {
        training.run(&examples, control)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(locate_cells, module)?)?;
    module.add_function(wrap_pyfunction!(factorise, module)?)?;
    module.add_function(wrap_pyfunction!(sum_columns, module)?)?;
    module.add_function(wrap_pyfunction!(most_bins, module)?)?;
    module.add_function(wrap_pyfunction!(smooth_yields, module)?)?;
    module.add_function(wrap_pyfunction!(best_edges, module)?)?;
    module.add_function(wrap_pyfunction!(score_features, module)?)?;
    module.add_function(wrap_pyfunction!(score_forms, module)?)?;
    module.add_function(wrap_pyfunction!(largest_form, module)?)?;
    module.add_function(wrap_pyfunction!(train_network, module)?)?;
    module.add_function(wrap_pyfunction!(cross_entropy, module)?)
}
