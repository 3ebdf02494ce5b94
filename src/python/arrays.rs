//! Borrowing `NumPy` arrays as slices.

use numpy::ndarray::Dimension;
use numpy::{Element, PyReadonlyArray, PyReadonlyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::runner::run;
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

#[pyfunction]
fn first_non_finite(py: Python<'_>, values: PyReadonlyArray1<'_, f64>) -> PyResult<Option<usize>> {
    let values = slice(&values)?;
    run(py, None, values.len() / 4, |_| {
        Ok(parallel::first_non_finite(values))
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(first_non_finite, module)?)
}
