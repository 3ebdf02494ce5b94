//! Between `NumPy` arrays and slices or matrices.

use numpy::ndarray::Dimension;
use numpy::{
    Element, PyArray2, PyArrayMethods, PyReadonlyArray, PyReadonlyArray1, PyReadonlyArray2,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use super::runner::run;
use crate::columns::Column;
use crate::linalg::Matrix;
use crate::{Error, parallel};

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

#[pyfunction]
fn first_non_finite(py: Python<'_>, values: PyReadonlyArray1<'_, f64>) -> PyResult<Option<usize>> {
    let values = slice(&values)?;
    run(py, None, values.len() / 4, |_| {
        Ok(parallel::first_non_finite(values))
    })
}

#[derive(FromPyObject)]
enum PyColumn<'py> {
    Double(PyReadonlyArray1<'py, f64>),
    Single(PyReadonlyArray1<'py, f32>),
}

#[pyfunction]
fn interleave<'py>(
    py: Python<'py>,
    columns: Vec<PyColumn<'py>>,
    n_rows: usize,
) -> PyResult<Array2<'py>> {
    let borrowed = columns.iter().map(|column| match column {
        PyColumn::Double(values) => slice(values).map(Column::Double),
        PyColumn::Single(values) => slice(values).map(Column::Single),
    });
    let columns: Vec<Column> = borrowed.collect::<PyResult<_>>()?;
    let table = PyArray2::zeros(py, [n_rows, columns.len()], false);
    let mut writer = table.readwrite();
    let output = writer.as_slice_mut()?;
    run(py, None, output.len(), |_| {
        crate::columns::interleave(&columns, output);
        Ok(())
    })?;
    Ok(table)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(interleave, module)?)?;
    module.add_function(wrap_pyfunction!(first_non_finite, module)?)
}
