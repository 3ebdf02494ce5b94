//! Bindings of the binned likelihood.

use std::sync::Arc;

use faer::Mat;
use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arrays::{Array2, slice, unfilled};
use super::runner::run;
use crate::likelihood::{self as core, Constraint, Contents, Data, Morphing, Norm, Shape};
use crate::support::memory;

type Vector<'py> = PyReadonlyArray1<'py, f64>;
type Table<'py> = PyReadonlyArray2<'py, f64>;
type Indices<'py> = PyReadonlyArray1<'py, isize>;
type Floats<'py> = Bound<'py, PyArray1<f64>>;

/// `scorebin.likelihood._engine.CoreSample`.
#[derive(FromPyObject)]
struct Sample<'py> {
    bins: (usize, usize),
    factors: Vec<usize>,
    bin_factors: Vec<Vec<usize>>,
    norms: (Indices<'py>, Vector<'py>, Vector<'py>),
    is_polynomial: bool,
    shapes: (Indices<'py>, Table<'py>, Table<'py>, Vector<'py>),
    morphing: (bool, bool, bool),
    estimates: Vec<usize>,
}

impl Sample<'_> {
    fn copied(self) -> PyResult<core::Sample> {
        let (parameters, down, up) = &self.norms;
        let sides = slice(down)?.iter().zip(slice(up)?);
        let norms = slice(parameters)?.iter().zip(sides);
        let norms =
            norms.map(|(&at, (&down, &up))| Norm::new(at as usize, down, up, self.is_polynomial));
        let (parameters, down, up, scales) = &self.shapes;
        let (n_bins, (down, up)) = (
            (self.bins.1 - self.bins.0).max(1),
            (slice(down)?, slice(up)?),
        );
        let sides = down.chunks(n_bins).zip(up.chunks(n_bins));
        let shapes = slice(parameters)?.iter().zip(slice(scales)?).zip(sides);
        let shapes = shapes.map(|((&at, &scale), (down, up))| {
            let half = |sign: f64| {
                up.iter()
                    .zip(down)
                    .map(|(up, down)| up.midpoint(sign * down))
                    .collect()
            };
            Shape {
                parameter: at as usize,
                scale,
                odd: half(-1.0),
                even: half(1.0),
                follows: self.estimates.binary_search(&(at as usize)).is_err(),
            }
        });
        let shapes = run(self.norms.0.py(), None, 0, |_| {
            memory::check_room::<[f64; 2]>(up.len());
            Ok(shapes.collect())
        })?;
        let (is_logarithmic, is_cropped, is_normalised) = self.morphing;
        Ok(core::Sample {
            bins: self.bins.0..self.bins.1,
            norms: norms.collect(),
            shapes,
            factors: self.factors,
            bin_factors: self.bin_factors,
            morphing: Morphing {
                is_logarithmic,
                is_cropped,
                is_normalised,
            },
        })
    }
}

/// An infinite width is no constraint.
fn constraints(widths: &Vector, are_poisson: &PyReadonlyArray1<bool>) -> PyResult<Vec<Constraint>> {
    let one = |(&width, &is_poisson): (&f64, &bool)| match (width.is_finite(), is_poisson) {
        (false, _) => Constraint::Free,
        (_, true) => Constraint::Poisson {
            rate: width.powi(-2),
        },
        _ => Constraint::Gaussian { width },
    };
    Ok(slice(widths)?
        .iter()
        .zip(slice(are_poisson)?)
        .map(one)
        .collect())
}

fn to_array<'py>(py: Python<'py>, matrix: &Mat<f64>) -> PyResult<Array2<'py>> {
    let array: Array2 = unfilled(py, &[matrix.nrows(), matrix.ncols()])?;
    let mut writer = array.readwrite();
    faer::MatMut::from_row_major_slice_mut(writer.as_slice_mut()?, matrix.nrows(), matrix.ncols())
        .copy_from(matrix);
    drop(writer);
    Ok(array)
}

#[derive(FromPyObject)]
struct PyData<'py>(Vector<'py>, Vector<'py>, Vector<'py>);

impl PyData<'_> {
    fn borrowed(&self) -> PyResult<Data<'_>> {
        Ok(Data {
            counts: slice(&self.0)?,
            centres: slice(&self.1)?,
            local_centres: slice(&self.2)?,
        })
    }
}

#[pyclass(frozen, module = "scorebin._core")]
struct Structure(Arc<core::Structure>);

#[pymethods]
impl Structure {
    #[new]
    fn new(
        n_bins: usize,
        samples: Vec<Sample>,
        widths: Vector,
        are_poisson: PyReadonlyArray1<bool>,
        prior_root: Table,
    ) -> PyResult<Self> {
        let samples = samples
            .into_iter()
            .map(Sample::copied)
            .collect::<PyResult<_>>()?;
        let prior = prior_root.as_array();
        let prior = Mat::from_fn(prior.nrows(), prior.ncols(), |i, j| prior[(i, j)]);
        Ok(Self(Arc::new(core::Structure::new(
            n_bins,
            samples,
            constraints(&widths, &are_poisson)?,
            prior,
        )?)))
    }
}

#[pyclass(frozen, module = "scorebin._core")]
struct Likelihood(core::Likelihood);

impl Likelihood {
    /// A job stays on the calling thread unless it is long enough to need Ctrl-C.
    fn cost(&self) -> usize {
        (self.0.n_bins() + self.0.n_parameters()) * self.0.n_parameters().pow(2) / 100
            + 20 * self.0.n_bins()
    }
}

#[pymethods]
impl Likelihood {
    #[new]
    fn new(
        structure: &Structure,
        yields: Vector,
        ratios: Vector,
        variances: Vector,
        multipliers: Indices,
        locals: (Indices, Vector, PyReadonlyArray1<bool>),
    ) -> PyResult<Self> {
        let bins = slice(&locals.0)?.iter().map(|&bin| bin as usize);
        let locals = bins.zip(constraints(&locals.1, &locals.2)?).collect();
        let (py, structure) = (yields.py(), Arc::clone(&structure.0));
        let (yields, variances, multipliers) =
            (slice(&yields)?, slice(&variances)?, slice(&multipliers)?);
        let ratios = slice(&ratios)?;
        run(py, None, 0, |_| {
            memory::check_room::<[f64; 7]>(yields.len());
            let multipliers = multipliers
                .iter()
                .map(|&at| usize::try_from(at).ok())
                .collect();
            let contents = Contents {
                yields: yields.to_vec(),
                ratios: ratios.to_vec(),
                variances: variances.to_vec(),
                multipliers,
                locals,
            };
            core::Likelihood::new(structure, contents).map(Self)
        })
    }

    /// The best point, its deviance, and whether the fit converged.
    fn minimise<'py>(
        &self,
        py: Python<'py>,
        data: PyData,
        start: Vector,
        lower: Vector,
        upper: Vector,
    ) -> PyResult<(Floats<'py>, f64, bool)> {
        let (data, start, bounds) = (
            data.borrowed()?,
            slice(&start)?,
            [slice(&lower)?, slice(&upper)?],
        );
        let found = run(py, None, self.cost(), |control| {
            self.0.minimise(data, start, bounds, control)
        })?;
        Ok((
            PyArray1::from_vec(py, found.point),
            found.deviance,
            found.converged,
        ))
    }

    fn profiled<'py>(
        &self,
        py: Python<'py>,
        data: PyData,
        point: Vector,
    ) -> PyResult<(Floats<'py>, Floats<'py>)> {
        let (data, point) = (data.borrowed()?, slice(&point)?);
        let (means, locals) = run(py, None, 0, |_| self.0.profiled(data, point))?;
        Ok((
            PyArray1::from_vec(py, means),
            PyArray1::from_vec(py, locals),
        ))
    }

    fn curvature<'py>(
        &self,
        py: Python<'py>,
        data: PyData,
        point: Vector,
    ) -> PyResult<Array2<'py>> {
        let (data, point) = (data.borrowed()?, slice(&point)?);
        to_array(py, &run(py, None, 0, |_| self.0.curvature(data, point))?)
    }

    fn expected<'py>(
        &self,
        py: Python<'py>,
        point: Vector,
    ) -> PyResult<(Floats<'py>, Floats<'py>)> {
        let point = slice(&point)?;
        let (cells, variances) = run(py, None, 0, |_| self.0.expected(point))?;
        Ok((
            PyArray1::from_vec(py, cells),
            PyArray1::from_vec(py, variances),
        ))
    }

    fn effects<'py>(&self, py: Python<'py>, point: Vector) -> PyResult<Array2<'py>> {
        let table: Array2 = unfilled(py, &[2 * self.0.n_parameters(), self.0.n_bins()])?;
        let (point, mut writer) = (slice(&point)?, table.readwrite());
        let values = writer.as_slice_mut()?;
        run(py, None, 0, |_| self.0.effects(point, values))?;
        drop(writer);
        Ok(table)
    }

    fn mixed_effects<'py>(
        &self,
        py: Python<'py>,
        point: Vector,
        mixtures: Table,
    ) -> PyResult<Array2<'py>> {
        let (point, (n_effects, size)) = (slice(&point)?, mixtures.as_array().dim());
        let mixtures = faer::MatRef::from_row_major_slice(slice(&mixtures)?, n_effects, size);
        to_array(
            py,
            &run(py, None, 0, |_| self.0.mixed_effects(point, mixtures))?,
        )
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Structure>()?;
    module.add_class::<Likelihood>()
}
