"""Samples that stay in Dask.

`scorebin.fit_quantizer`, the information reports, a rule's ``predict_scores`` and
``evaluate_scores``, and `scorebin.analysis.Model` take Dask arrays and frames as they are. This
module is needed only for `LazySample`.
"""

from scorebin._base.extras import needs_extra

with needs_extra("dask"):
    from scorebin._scores.lazy.sample import LazySample

__all__ = ["LazySample"]
