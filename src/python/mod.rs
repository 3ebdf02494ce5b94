//! The private extension module `scorebin._core`: conversions only, no logic.

// PyO3 extracts arguments by value.
#![allow(clippy::needless_pass_by_value)]

mod arrays;
mod distance;
mod runner;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    arrays::register(module)?;
    distance::register(module)?;
    Ok(())
}
