"""Any clusterer on rows that do not fit one machine: `estimator.SampledClustering` fits it on a back end's sample."""
