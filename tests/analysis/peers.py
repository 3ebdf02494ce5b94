"""What pyhf and Minuit make of a workspace."""

import numpy as np
import pyhf
from iminuit import Minuit


def minuit_sigma(spec):
    """Hesse's error at the Asimov point. ``pyhf.Workspace`` also checks the schema."""
    pdf = pyhf.Workspace(spec).model()
    start = pdf.config.suggested_init()
    start[pdf.config.poi_index] = 1.0
    data = pdf.expected_data(start)
    minuit = Minuit(lambda point: -2 * pdf.logpdf(point, data)[0], start)
    minuit.fixed, minuit.errors = pdf.config.suggested_fixed(), 0.01
    return float(minuit.hesse().errors[pdf.config.poi_index])


def pyhf_response(spec):
    """At the initial values: the Fisher error, the change of the fitted strength for one more
    count in each bin, and the yields. All come from the slopes of pyhf's own yields.
    """
    pdf = pyhf.Workspace(spec).model()
    config, yields = pdf.config, pdf.expected_actualdata
    start, free = np.array(config.suggested_init()), ~np.array(config.suggested_fixed())
    start[config.poi_index] = 1
    steps = 1e-5 * np.eye(len(start))[free]
    slopes = np.array([yields(start + step) - yields(start - step) for step in steps]) / 2e-5
    precisions = np.zeros(len(start))
    for name in config.auxdata_order:
        precisions[config.par_slice(name)] = np.power(config.param_set(name).width(), -2.0)
    at, means = free[: config.poi_index].sum(), yields(start)
    row = np.linalg.inv(slopes / means @ slopes.T + np.diag(precisions[free]))[at]
    return row[at] ** 0.5, row @ slopes / means, means


def pyhf_sigma(spec):
    return pyhf_response(spec)[0]
