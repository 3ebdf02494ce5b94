"""What pyhf, Minuit and a C++ compiler make of our exports."""

import subprocess

import numpy as np
import pyhf
from iminuit import Minuit
from scipy.optimize import newton
from scipy.stats import norm


def minuit_sigma(spec):
    """Hesse's error at the Asimov point. ``pyhf.Workspace`` also checks the schema."""
    pdf = pyhf.Workspace(spec).model()
    start = pdf.config.suggested_init()
    start[pdf.config.poi_index] = 1.0
    data = pdf.expected_data(start)
    minuit = Minuit(lambda point: -2 * pdf.logpdf(point, data)[0], start)
    minuit.fixed, minuit.errors = pdf.config.suggested_fixed(), 0.01
    return float(minuit.hesse().errors[pdf.config.poi_index])


def pyhf_response(spec, strength=1):
    """At the initial values: the Fisher error, the change of the fitted strength for one more
    count in each bin, and the yields. All come from the slopes of pyhf's own yields.
    """
    pdf = pyhf.Workspace(spec).model()
    config, yields = pdf.config, pdf.expected_actualdata
    start, free = np.array(config.suggested_init()), ~np.array(config.suggested_fixed())
    start[config.poi_index] = strength
    steps = 1e-5 * np.eye(len(start))[free]
    slopes = np.array([yields(start + step) - yields(start - step) for step in steps]) / 2e-5
    precisions = np.zeros(len(start))
    for name in config.auxdata_order:
        precisions[config.par_slice(name)] = np.power(config.param_set(name).width(), -2.0)
    at, means = free[: config.poi_index].sum(), yields(start)
    row = np.linalg.inv(slopes / means @ slopes.T + np.diag(precisions[free]))[at]
    return row[at] ** 0.5, row @ slopes / means, means


def pyhf_sigma(spec, strength=1):
    return pyhf_response(spec, strength)[0]


class PyhfFit:
    """pyhf's likelihood of a workspace, minimised by Minuit."""

    def __init__(self, spec):
        workspace = pyhf.Workspace(spec)
        self.pdf = workspace.model()
        self.observed, self.poi = np.array(workspace.data(self.pdf)), self.pdf.config.poi_index

    def minimum(self, data, strength=None, least=None):
        config = self.pdf.config
        minuit = Minuit(lambda point: -2 * self.pdf.logpdf(point, data)[0], config.suggested_init())
        minuit.fixed, minuit.errors, minuit.strategy, minuit.tol = (
            config.suggested_fixed(),
            0.05,
            0,
            0.01,
        )
        if strength is not None:
            minuit.values[self.poi], minuit.fixed[self.poi] = strength, True
        minuit.migrad()
        if least is not None and minuit.values[self.poi] < least:
            return self.minimum(data, least)
        return minuit.fval, np.array(minuit.values)

    def test_statistic(self, data, strength):
        best, point = self.minimum(data, least=0.0)
        return max(self.minimum(data, strength)[0] - best, 0) * (point[self.poi] < strength)

    def significance(self):
        best, point = self.minimum(self.observed)
        return np.sqrt((self.minimum(self.observed, 0.0)[0] - best) * (point[self.poi] > 0))

    def cls(self, strength):
        """The observed CLs and the median expected one."""
        asimov = self.pdf.expected_data(self.minimum(self.observed, 0.0)[1])
        seen, expected = (self.test_statistic(data, strength) for data in (self.observed, asimov))
        pull = (
            seen**0.5 - expected**0.5
            if seen <= expected
            else (seen - expected) / (2 * expected**0.5)
        )
        return [norm.sf(z + expected**0.5) / norm.sf(z) for z in (pull, 0)]


def minuit_interval(spec):
    fit = PyhfFit(spec)
    (best, point), sigma = fit.minimum(fit.observed), pyhf_sigma(spec)
    estimate = point[fit.poi]

    def excess(strength):
        return np.sqrt(max(fit.minimum(fit.observed, strength)[0] - best, 0)) - 1

    ends = (estimate + side * sigma for side in (-1, 1))
    return [newton(excess, end, x1=end + 0.05 * sigma, tol=1e-3 * sigma) for end in ends]


def compiled_bins(binning, frame, folder):
    names = [binning.channel_column] * bool(binning.channel_column) + list(binning.columns)
    inputs = [f"x[{at}]" for at in range(len(binning.columns))]
    read = " >> ".join(["std::cin", *["channel"] * bool(binning.channel_column), *inputs])
    call = ", ".join(["channel"] * bool(binning.channel_column) + inputs)
    main = f"""int main() {{
        char channel[99] = {{}}; double x[99];
        while ({read}) std::cout << bin_index({call}) << ' ';
        return *channel * 0;
    }}"""
    (folder / "main.cpp").write_text(f"{binning.to_cpp()}#include <iostream>\n{main}")
    flags = ["-std=c++11", "-Wall", "-Wextra", "-Werror", "-pedantic"]
    subprocess.run(["c++", *flags, "main.cpp", "-o", "main"], cwd=folder, check=True)
    text = frame[names].to_csv(sep=" ", header=False, index=False)
    run = subprocess.run([folder / "main"], input=text.encode(), capture_output=True, check=True)
    return np.array(run.stdout.split(), int)
