//! What a likelihood is made of. A cell is one bin of one sample, counted sample after sample.

use std::ops::Range;
use std::sync::Arc;

use faer::Mat;

use super::bin::Constraint;
use super::interpolation::Norm;
use crate::{Error, Result};

/// A shift of each bin by `x odd + |x| even`, where `x` is `scale` times the parameter.
#[derive(Debug, Clone)]
pub struct Shape {
    pub parameter: usize,
    pub scale: f64,
    pub odd: Vec<f64>,
    pub even: Vec<f64>,
    /// Whether the shifts are multiplied by [`Contents::ratios`].
    pub follows: bool,
}

impl Shape {
    /// The odd and the even part in each bin, given its cell's ratio.
    pub(super) fn parts<'a>(&'a self, ratios: &'a [f64]) -> impl Iterator<Item = (f64, f64)> {
        let parts = self.odd.iter().zip(&self.even).zip(ratios);
        parts.map(|((odd, even), &ratio)| {
            let ratio = if self.follows { ratio } else { 1.0 };
            (odd * ratio, even * ratio)
        })
    }
}

/// What becomes of the sum of a sample's shifts.
#[derive(Debug, Clone, Copy, Default)]
pub struct Morphing {
    /// The shifts are of the logarithm of the yield.
    pub is_logarithmic: bool,
    /// No bin goes below zero.
    pub is_cropped: bool,
    /// The total stays the nominal one.
    pub is_normalised: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Sample {
    pub bins: Range<usize>,
    /// Parameters whose values multiply the sample. One may come twice.
    pub factors: Vec<usize>,
    /// Lists with a parameter for each bin, whose value multiplies that bin.
    pub bin_factors: Vec<Vec<usize>>,
    pub norms: Vec<Norm>,
    pub shapes: Vec<Shape>,
    pub morphing: Morphing,
}

impl Sample {
    /// Where the shifts are rounded off.
    pub(super) fn smooth_region(&self) -> f64 {
        self.shapes
            .iter()
            .fold(1.0, |least, shape| shape.scale.abs().min(least))
    }
}

/// The parameters and their effects.
#[derive(Debug)]
pub struct Structure {
    pub(super) n_bins: usize,
    pub(super) samples: Vec<Sample>,
    pub(super) constraints: Vec<Constraint>,
    /// Rows of further Gaussian constraints, on the parameters' distances from their centres.
    pub(super) prior_root: Mat<f64>,
    /// The parameters that move some sample the same way on both sides.
    pub(super) same_sided: Vec<usize>,
}

impl Structure {
    pub fn new(
        n_bins: usize,
        samples: Vec<Sample>,
        constraints: Vec<Constraint>,
        prior_root: Mat<f64>,
    ) -> Result<Self> {
        let size = constraints.len();
        let is_valid = |sample: &Sample| {
            let shapes = sample.shapes.iter();
            let lengths = shapes
                .clone()
                .flat_map(|shape| [shape.odd.len(), shape.even.len()]);
            let mut parameters = (sample
                .factors
                .iter()
                .chain(sample.bin_factors.iter().flatten()))
            .chain(sample.norms.iter().map(|norm| &norm.parameter))
            .chain(shapes.map(|shape| &shape.parameter));
            sample.bins.end <= n_bins
                && lengths
                    .chain(sample.bin_factors.iter().map(Vec::len))
                    .all(|len| len == sample.bins.len())
                && parameters.all(|&parameter| parameter < size)
        };
        if !samples.iter().all(is_valid) || prior_root.ncols() != size {
            return Err(Error::Input(
                "the samples do not fit the bins and parameters".into(),
            ));
        }
        let square = |values: &[f64]| values.iter().map(|value| value * value).sum::<f64>();
        let mut is_same_sided = vec![false; size];
        for sample in &samples {
            for norm in &sample.norms {
                is_same_sided[norm.parameter] |= norm.even.abs() > norm.odd.abs();
            }
            for shape in &sample.shapes {
                is_same_sided[shape.parameter] |= square(&shape.even) > square(&shape.odd);
            }
        }
        let same_sided = (0..size).filter(|&at| is_same_sided[at]).collect();
        Ok(Self {
            n_bins,
            samples,
            constraints,
            prior_root,
            same_sided,
        })
    }
}

/// The nominal yields and their simulation errors.
#[derive(Debug, Clone, Default)]
pub struct Contents {
    pub yields: Vec<f64>,
    /// For each cell, its yield over the one that the shapes were made for.
    pub ratios: Vec<f64>,
    /// For each cell, a variance that adds to its bin's and scales with its sample's factors.
    pub variances: Vec<f64>,
    /// For each cell, the one of `locals` that multiplies it.
    pub multipliers: Vec<Option<usize>>,
    /// The parameters that act in one bin only: their bins, ascending, and their constraints.
    pub locals: Vec<(usize, Constraint)>,
}

/// The counts, and what the auxiliary measurements gave.
#[derive(Debug, Clone, Copy)]
pub struct Data<'a> {
    pub counts: &'a [f64],
    pub centres: &'a [f64],
    /// For each of the `locals`, and then for each bin's added variance in its standard deviations.
    pub local_centres: &'a [f64],
}

#[derive(Debug, Clone)]
pub struct Likelihood {
    pub(super) structure: Arc<Structure>,
    pub(super) contents: Contents,
    /// The size of each bin's nominal yields, against which a yield counts as zero.
    pub(super) scales: Vec<f64>,
    /// The bins without an added variance, whose yields may not go negative.
    pub(super) is_bounded: Vec<bool>,
}

impl Likelihood {
    pub fn new(structure: Arc<Structure>, contents: Contents) -> Result<Self> {
        let bins = || {
            structure
                .samples
                .iter()
                .flat_map(|sample| sample.bins.clone())
        };
        let Contents {
            yields,
            ratios,
            variances,
            multipliers,
            locals,
        } = &contents;
        let is_own = |(bin, local): (usize, &Option<usize>)| {
            local.is_none_or(|at| locals.get(at).is_some_and(|local| local.0 == bin))
        };
        if [
            yields.len(),
            ratios.len(),
            variances.len(),
            multipliers.len(),
        ] != [bins().count(); 4]
            || !locals.is_sorted_by_key(|local| local.0)
            || !bins().zip(multipliers).all(is_own)
        {
            return Err(Error::Input("the yields do not fit the samples".into()));
        }
        let (mut scales, mut is_bounded) =
            (vec![0.0; structure.n_bins], vec![true; structure.n_bins]);
        for (bin, (amount, &variance)) in bins().zip(yields.iter().zip(variances)) {
            scales[bin] += amount.abs();
            is_bounded[bin] &= variance == 0.0;
        }
        let typical = scales
            .iter()
            .copied()
            .filter(|&scale| scale > 0.0)
            .reduce(f64::min);
        for scale in scales.iter_mut().filter(|scale| **scale == 0.0) {
            *scale = typical.unwrap_or(1.0);
        }
        Ok(Self {
            structure,
            contents,
            scales,
            is_bounded,
        })
    }

    pub fn n_bins(&self) -> usize {
        self.structure.n_bins
    }

    pub fn n_parameters(&self) -> usize {
        self.structure.constraints.len()
    }

    /// Each sample with its cells.
    pub(super) fn samples(&self) -> impl Iterator<Item = (&Sample, Range<usize>)> {
        self.structure.samples.iter().scan(0, |first, sample| {
            *first += sample.bins.len();
            Some((sample, *first - sample.bins.len()..*first))
        })
    }

    pub(super) fn check(&self, data: Option<Data>, points: &[&[f64]]) -> Result<()> {
        let fits = |data: Data| {
            data.counts.len() == self.n_bins()
                && data.centres.len() == self.n_parameters()
                && data.local_centres.len() == self.contents.locals.len() + self.n_bins()
        };
        if data.is_none_or(fits)
            && points
                .iter()
                .all(|point| point.len() == self.n_parameters())
        {
            Ok(())
        } else {
            Err(Error::Input(
                "the data or the values do not fit the likelihood".into(),
            ))
        }
    }
}
