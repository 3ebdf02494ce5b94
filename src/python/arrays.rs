//! Between `NumPy` arrays and slices or matrices.

use numpy::ndarray::Dimension;
use numpy::{
    Element, PyArray, PyArray2, PyArrayMethods, PyReadonlyArray, PyReadonlyArray1,
    PyReadonlyArray2, PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use super::runner::run;
use crate::Error;
use crate::data::blocks::{Blocks, Numbers};
use crate::support::linalg::Matrix;
use crate::support::parallel;

/// The array's elements in row-major order. `as_slice` alone would also accept Fortran order.
pub fn slice<'a, T: Element, D: Dimension>(
    array: &'a PyReadonlyArray<'_, T, D>,
) -> PyResult<&'a [T]> {
    if !array.is_c_contiguous() {
        return Err(Error::Input("the array must be C-contiguous".into()).into());
    }
    Ok(array.as_slice()?)
}

pub type Array2<'py> = Bound<'py, PyArray2<f64>>;

/// An array for a job to fill whole. Zeroing it first would be a pass on one thread.
pub fn unfilled<'py, T: Element, D: Dimension>(
    py: Python<'py>,
    shape: &[usize],
) -> PyResult<Bound<'py, PyArray<T, D>>> {
    let array = py
        .import("numpy")?
        .call_method1("empty", (shape, T::get_dtype(py)))?;
    Ok(array.cast_into()?)
}

pub fn to_matrix(array: &PyReadonlyArray2<'_, f64>) -> Matrix {
    let array = array.as_array();
    Matrix::from_fn(array.nrows(), array.ncols(), |row, column| {
        array[(row, column)]
    })
}

pub fn from_matrix<'py>(py: Python<'py>, matrix: &Matrix) -> Array2<'py> {
    PyArray2::from_owned_array(
        py,
        numpy::ndarray::Array2::from_shape_fn(matrix.shape(), |at| matrix[at]),
    )
}

#[derive(FromPyObject)]
pub enum PyNumbers<'py> {
    Double(PyReadonlyArray1<'py, f64>),
    Single(PyReadonlyArray1<'py, f32>),
}

impl PyNumbers<'_> {
    pub fn borrowed(&self) -> PyResult<Numbers<'_>> {
        match self {
            Self::Double(values) => slice(values).map(Numbers::Double),
            Self::Single(values) => slice(values).map(Numbers::Single),
        }
    }
}

#[pyfunction]
fn first_non_finite(py: Python<'_>, values: PyNumbers<'_>) -> PyResult<Option<usize>> {
    let values = values.borrowed()?;
    run(py, None, values.len() / 4, |_| {
        Ok(match values {
            Numbers::Double(values) => parallel::first_failure(values, f64::is_finite),
            Numbers::Single(values) => parallel::first_failure(values, f32::is_finite),
        })
    })
}

#[derive(FromPyObject)]
pub enum PyBlock<'py> {
    Double(PyReadonlyArray2<'py, f64>),
    Single(PyReadonlyArray2<'py, f32>),
}

pub fn to_blocks<'a>(blocks: &'a [PyBlock<'_>]) -> PyResult<Blocks<'a>> {
    let (mut borrowed, mut n_rows) = (Vec::new(), 0);
    for block in blocks {
        let (values, shape) = match block {
            PyBlock::Double(array) => (Numbers::Double(slice(array)?), array.shape()),
            PyBlock::Single(array) => (Numbers::Single(slice(array)?), array.shape()),
        };
        borrowed.push((values, shape[1]));
        n_rows = shape[0];
    }
    Ok(Blocks::new(borrowed, n_rows)?)
}

#[pyfunction]
fn pack<'py>(
    py: Python<'py>,
    blocks: Vec<PyBlock<'py>>,
    n_threads: Option<usize>,
) -> PyResult<Array2<'py>> {
    let blocks = to_blocks(&blocks)?;
    let table: Array2 = unfilled(py, &[blocks.n_rows(), blocks.n_columns()])?;
    let mut writer = table.readwrite();
    let output = writer.as_slice_mut()?;
    run(py, n_threads, output.len(), |_| {
        blocks.pack(output);
        Ok(())
    })?;
    Ok(table)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(pack, module)?)?;
    module.add_function(wrap_pyfunction!(first_non_finite, module)?)
}
