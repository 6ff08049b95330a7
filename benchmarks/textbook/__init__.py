"""Models from six textbooks, and the benchmark of `cf.exact` against `pm.sample` on them."""
