"""A classifier with one hidden layer, whose starting weights come from a population search (Lü and Jiang, 2022).

`NetworkClassifier.fit` calls `training.starting_weights`, which scores networks with `kernels.squared_errors`, and
then `training.fit`, which runs Adam in `kernels.train`. `layers` lays out the weights and the inputs.
"""
